"""Executors give the same rows under any memory limit."""

from tests.python import spilling


def test_the_same_rows_under_a_small_limit(spark, spill_seed):
    spilling.check_same_rows(1000 + spill_seed, spark, "local-cluster[2,1,256]")

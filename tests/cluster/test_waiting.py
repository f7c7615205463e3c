"""What the person at the client hears while a job has no executors."""

import pytest
from pyspark.errors import PySparkException

from favilla._messages import listen


def test_the_client_hears_that_its_job_waits(cluster, capsys):
    with cluster.start(0).start_application(executors=0).session() as spark:
        listen(spark.client)
        spark.conf.set("spark.favilla.scheduler.executorTimeout", "4s")
        with pytest.raises(PySparkException, match="FAVILLA_NO_EXECUTORS"):
            spark.range(100_000).repartition(3).collect()
    assert capsys.readouterr().err.count("favilla: The job is waiting") == 1

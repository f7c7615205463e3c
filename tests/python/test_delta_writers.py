"""Writers that change one Delta table at the same time."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

import deltalake
import pyarrow as pa
import pytest
from pyspark.errors import PySparkException
from pyspark.sql import functions as F

from scripts import servers
from tests.python.delta_tables import Table, fails
from tests.sqltest import runner

WRITERS = 8


@pytest.fixture(scope="module")
def sessions():
    """Each of a process of its own."""
    with ExitStack() as stack:
        started = [
            stack.enter_context(servers.favilla(None, "local[1]", [])) for _ in range(WRITERS)
        ]
        yield [stack.enter_context(runner.session(server.url)) for server in started]


def in_parallel(sessions, table, work):
    start = threading.Barrier(WRITERS)

    def run(writer):
        start.wait()
        work(writer, Table(sessions[writer], table.folder))

    with ThreadPoolExecutor(WRITERS) as pool:
        list(pool.map(run, range(WRITERS)))


def test_appends_lose_no_commit(sessions, table):
    def append(writer, own):
        for step in range(4):
            own.write(f"SELECT {writer} AS writer, {step} AS step")

    in_parallel(sessions, table, append)
    table.holds(*[(writer, step) for writer in range(WRITERS) for step in range(4)])
    assert table.version() == WRITERS * 4 - 1


def test_merges_that_conflict_lose_no_update(sessions, table):
    def count(writer, own):
        while True:
            try:
                merge = "MERGE INTO {t} USING (SELECT 1 AS id) ON k = id"
                return own.sql(f"{merge} WHEN MATCHED THEN UPDATE SET n = n + 1")
            except PySparkException as error:
                assert error.getSqlState() == "2D521"

    table.create("k INT, n INT", values="(1, 0), (2, 0)")
    in_parallel(sessions, table, count)
    table.holds((1, WRITERS), (2, 0))
    assert len(list(table.folder.glob("*.parquet"))) == WRITERS + 1


def test_changes_of_separate_partitions_do_not_conflict(sessions, table):
    def change(writer, own):
        own.sql(f"UPDATE {{t}} SET n = n + 1 WHERE p = {writer}")
        merge = f"MERGE INTO {{t}} USING (SELECT 1 AS old) ON p = {writer} AND n = old"
        own.sql(f"{merge} WHEN MATCHED THEN UPDATE SET n = 2")

    table.write(f"SELECT id AS p, 0 AS n FROM range({WRITERS})", by=("p",))
    in_parallel(sessions, table, change)
    table.holds(*[(writer, 2) for writer in range(WRITERS)])


def merge_while(table, action):
    """Has `deltalake` commit after the merge has taken its snapshot, as it computes its source."""
    path = table.path

    @F.udf("int")
    def interfere():
        action(deltalake.DeltaTable(path))
        return 7

    source = table.spark.range(0, 1, 1, 1).select(interfere().alias("new"))
    source.mergeInto(table.name, F.expr("p = 'a'")).whenMatched().update({"n": source.new}).merge()


def append_to(partition):
    def append(theirs):
        row = pa.table({"p": [partition], "n": pa.array([1], pa.int32())})
        deltalake.write_deltalake(theirs, row, mode="append")

    return append


@pytest.mark.parametrize(
    ("action", "isolation", "condition"),
    [
        (append_to("a"), "Serializable", "DELTA_CONCURRENT_APPEND"),
        (append_to("b"), "Serializable", None),
        (lambda theirs: theirs.delete("p = 'a'"), "Serializable", "DELTA_CONCURRENT_DELETE_READ"),
        (
            lambda theirs: theirs.alter.set_table_description("new"),
            "WriteSerializable",
            "DELTA_METADATA_CHANGED",
        ),
    ],
)
def test_what_conflicts(table, action, isolation, condition):
    clauses = f"PARTITIONED BY (p) TBLPROPERTIES (delta.isolationLevel = '{isolation}')"
    table.create("p STRING, n INT", clauses, "('a', 0)")
    with fails(condition) if condition else ExitStack():
        merge_while(table, action)
    assert (("a", 7) in table.rows()) == (condition is None)


def meanwhile(table, action) -> str:
    """SQL for the number 0, whose computation runs `action`."""

    def interfere():
        action()
        return 0

    table.spark.udf.register("interfere", F.udf(interfere, "int").asNondeterministic())
    return "interfere()"


def test_a_subquery_of_the_table_reads_all_of_it(table):
    table.create("p STRING, n INT", "PARTITIONED BY (p)", "('a', 0)")
    path, append = table.path, append_to("b")
    zero = meanwhile(table, lambda: append(path))
    with fails("DELTA_CONCURRENT_APPEND"):
        table.sql(f"UPDATE {{t}} SET n = (SELECT count(*) FROM {{t}}) + {zero} WHERE p = 'a'")


def test_a_new_definition_conflicts_with_a_blind_append(table):
    table.create("n INT", "TBLPROPERTIES (delta.isolationLevel = 'WriteSerializable')", "(1)")
    table.sql("INSERT INTO {t} VALUES (2)")
    commit, text = table.commit(2), table.commit(2).read_text()
    commit.unlink()
    zero = meanwhile(table, lambda: commit.write_text(text))
    with fails("DELTA_CONCURRENT_APPEND"):
        table.write(f"SELECT array({zero}) AS n", "overwrite", overwriteSchema=True)
    table.holds((1,), (2,))


def test_a_repeated_write_that_races_to_create_the_table_counts_once(spark, table, tmp_path):
    first, path = Table(spark, tmp_path / "first"), table.path
    first.write("SELECT 0 AS n", txnAppId="job", txnVersion=1)
    zero = meanwhile(table, partial(shutil.copytree, first.path, path, dirs_exist_ok=True))
    with fails("DELTA_CONCURRENT_TRANSACTION"):
        table.write(f"SELECT {zero} AS n", txnAppId="job", txnVersion=1)
    table.holds((0,))

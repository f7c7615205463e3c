"""A rehearsal sees its own writes, changes no real file, and refuses what it cannot redirect."""

import json
import signal
import socket
import textwrap

import pytest

SESSION = "spark = SparkSession.builder.enableHiveSupport().getOrCreate()\n"
MERGE = (
    "spark.sql('MERGE INTO delta.`{}` t USING (SELECT * FROM range(3, 9)) s ON t.id = s.id "
    "WHEN NOT MATCHED THEN INSERT *')"
)


class Stage:
    """A folder with real data, in which jobs are rehearsed."""

    def __init__(self, favilla):
        self.favilla = favilla
        favilla.write("kept/notes.txt", "real")

    def run_for_real(self, code):
        self.favilla.lines("submit", self.favilla.script(SESSION + textwrap.dedent(code)))

    def contents(self):
        paths = self.favilla.folder.rglob("*")
        return {path: path.is_file() and path.read_bytes() for path in paths}

    def rehearse(self, code, *flags):
        script = self.favilla.script(SESSION + textwrap.dedent(code))
        before = self.contents()
        result = self.favilla.run("submit", "--rehearse", *flags, script)
        assert self.contents() == before
        return result

    def passes(self, code, *flags):
        result = self.rehearse(code, *flags)
        assert result.returncode == 0, result.stderr
        return result


@pytest.fixture
def stage(favilla):
    return Stage(favilla)


def test_later_reads_see_overwrites_appends_and_tables(stage):
    stage.run_for_real("""
        numbers = spark.range(6).withColumn("k", F.col("id") % 2)
        numbers.write.partitionBy("k").parquet("daily")
        numbers.write.saveAsTable("managed")
        numbers.write.format("delta").save("delta")
    """)
    stage.passes("""
        def ids(frame):
            return sorted(row.id for row in frame.collect())

        new = spark.range(10, 12).withColumn("k", F.lit(1).cast("long"))
        writer = new.write.partitionBy("k")
        writer.mode("append").parquet("daily")
        assert ids(spark.read.parquet("daily")) == [*range(6), 10, 11]
        writer.mode("overwrite").option("partitionOverwriteMode", "dynamic").parquet("daily")
        assert ids(spark.read.parquet("daily")) == [0, 2, 4, 10, 11]
        new.write.mode("overwrite").parquet("daily")
        assert ids(spark.read.parquet("daily")) == [10, 11]

        new.write.insertInto("managed")
        assert spark.table("managed").count() == 8
        new.write.mode("overwrite").saveAsTable("managed")
        assert ids(spark.table("managed")) == [10, 11]
        new.write.saveAsTable("fresh")
        spark.sql("DROP TABLE fresh")
        assert not spark.catalog.tableExists("fresh")

        new.write.format("delta").mode("append").save("delta")
        assert ids(spark.read.format("delta").load("delta")) == [*range(6), 10, 11]
        spark.sparkContext.parallelize("ab", 1).saveAsTextFile("texts")
        pairs = spark.sparkContext.textFile("texts").map(lambda word: (word, 1))
        assert sorted(pairs.reduceByKey(max).collect()) == [("a", 1), ("b", 1)]
    """)


def test_a_swap_through_the_file_system_api_is_seen_and_undone(stage):
    stage.run_for_real("spark.range(3).write.parquet('live')")
    stage.passes("""
        Path = spark._jvm.org.apache.hadoop.fs.Path
        fs = Path("live").getFileSystem(spark._jsc.hadoopConfiguration())
        spark.range(5).write.parquet("staging")
        assert fs.rename(Path("live"), Path("backup")) and not fs.exists(Path("live"))
        assert fs.rename(Path("staging"), Path("live"))
        assert [spark.read.parquet(name).count() for name in ("live", "backup")] == [5, 3]
        spark.range(1).write.mode("overwrite").parquet("backup")
        assert fs.delete(Path("kept"), True)
        names = {status.getPath().getName() for status in fs.listStatus(Path("."))}
        assert {"live", "backup"} <= names and not {"kept", "staging"} & names
    """)


def test_changes_of_real_tables_are_refused_or_else_go_to_the_overlay(stage):
    path = stage.favilla.folder / "delta"
    stage.run_for_real("""
        spark.range(5).write.format("delta").save("delta")
        spark.range(5).write.saveAsTable("managed")
    """)
    statements = [
        MERGE.format(path),
        f"spark.sql('DELETE FROM delta.`{path}` WHERE id = 0')",
        f"spark.sql('VACUUM delta.`{path}`')",
        "spark.sql('DROP TABLE managed')",
    ]
    stage.passes(f"""
        import pytest
        for statement in {statements!r}:
            with pytest.raises(Exception, match="--allow tables"):
                exec(statement)
        spark.range(5).write.format("delta").save("own")
        {MERGE.format(path.with_name("own"))}
    """)
    check = "assert spark.read.format('delta').load('delta').count() == 8"
    stage.passes("\n".join([*statements, check]), "--allow", "tables")


def test_python_effects_are_refused_in_the_script_and_in_udfs(stage):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = server.getsockname()
        stage.passes(f"""
            import os, pathlib, pytest, shutil, socket, sqlite3, subprocess, tempfile
            from pyspark.sql.datasource import DataSource

            notes = os.path.abspath("kept/notes.txt")
            own = tempfile.mkdtemp()
            os.symlink(notes, own + "/link")
            effects = [
                ("files", lambda: open(notes, "a")),
                ("files", lambda: open(own + "/link", "w")),
                ("files", lambda: os.link(notes, own + "/hard")),
                ("files", lambda: pathlib.Path(notes).unlink()),
                ("files", lambda: os.chmod(notes, 0)),
                ("files", lambda: os.makedirs(notes + "-folder")),
                ("files", lambda: shutil.rmtree(os.path.dirname(notes), ignore_errors=True)),
                ("files", lambda: shutil.move(own, os.path.dirname(notes))),
                ("files", lambda: sqlite3.connect(notes + ".db")),
                ("programs", lambda: subprocess.run(["true"])),
                ("programs", lambda: os.system("true")),
                ("network", lambda: socket.create_connection({address!r})),
            ]
            for kind, effect in effects:
                with pytest.raises(RuntimeError, match="--allow " + kind):
                    effect()
                with pytest.raises(Exception, match="--allow " + kind):
                    spark.range(1).select(F.udf(lambda _: str(effect()))("id")).collect()

            class Sink(DataSource):
                pass

            spark.dataSource.register(Sink)
            for kind, effect in [
                ("sinks", lambda: spark.range(1).write.format("Sink").mode("append").save()),
                ("foreach", lambda: spark.range(1).foreach(print)),
                ("foreach", lambda: spark.range(1).rdd.foreachPartition(print)),
                ("network", SparkSession.builder.remote("sc://{address[0]}:{address[1]}").create),
            ]:
                with pytest.raises(Exception, match="--allow " + kind):
                    effect()
            os.makedirs("kept", exist_ok=True)
            pathlib.Path(own, "file").write_text("scratch")
            shutil.rmtree(own)
        """)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_swap_with_shutil_fails_and_the_report_says_so(stage):
    result = stage.rehearse("""
        import shutil
        spark.range(5).write.parquet("staging")
        shutil.rmtree("kept")
        shutil.move("staging", "kept")
    """)
    assert result.returncode == 1
    assert "A rehearsal refuses a change to" in result.stderr
    assert "The script failed" in result.stderr


def test_the_kernel_stops_native_libraries(stage):
    if "did not confine" in stage.passes("spark.range(1).count()").stderr:
        pytest.skip("This kernel lacks Landlock.")
    result = stage.rehearse("import pyarrow; pyarrow.OSFile('kept/notes.txt', 'w')")
    assert "PermissionError" in result.stderr


def test_an_allowed_effect_is_real(favilla):
    script = favilla.script("import os; os.system('echo done > mark')")
    favilla.lines("submit", "--rehearse", "--allow", "programs,files", script)
    assert (favilla.folder / "mark").read_text() == "done\n"


def test_the_report_has_the_scripts_cluster_its_closures_and_its_broadcasts(favilla):
    script = favilla.script("""
        import random
        builder = SparkSession.builder.config("spark.executor.memory", "900g")
        spark = builder.master("yarn").getOrCreate()
        noise, shared = random.randbytes(3 << 20), spark.sparkContext.broadcast(bytes(5 << 20))
        size = F.udf(lambda _: len(noise) + len(shared.value), "int")
        spark.range(2).select(size("id")).collect()
    """)
    flags = ["--num-executors=40", "--executor-cores=4", "--deploy-mode=cluster", "--report=r.json"]
    favilla.lines("submit", "--rehearse", *flags, script)
    report = json.loads((favilla.folder / "r.json").read_text())
    cluster = [report["cluster"][key] for key in ("executors", "executor_cores", "executor_memory")]
    assert cluster == [40, 4, 900 << 30]
    assert report["largest_closure_bytes"] >> 20 == 3
    assert report["largest_broadcast_bytes"] >> 20 == 5
    assert "closure" in report["warnings"][0]


def test_the_users_own_sample_is_scaled_but_for_whole_inputs(favilla, stage):
    stage.run_for_real("[spark.range(9000).write.parquet(name) for name in ('facts', 'codes')]")
    code = "[spark.read.parquet(name).repartition(3).collect() for name in ('facts', 'codes')]"
    flags = ["--rehearse", "--scale=50", "--whole=codes", "--report=r.json"]
    favilla.lines("submit", *flags, favilla.script(SESSION + code))
    stages = json.loads((favilla.folder / "r.json").read_text())["stages"]
    codes, facts = sorted(filter(None, (own["shuffle_write_bytes"] for own in stages)))
    assert facts == pytest.approx(50 * codes, rel=0.01)


def test_an_interrupted_rehearsal_leaves_no_scratch_folder(favilla):
    favilla.env["TMPDIR"] = str(temporary := favilla.folder / "temporary")
    temporary.mkdir()
    script = favilla.script(SESSION + "print('ready'); input()")
    process = favilla.start("submit", "--rehearse", script)
    assert process.stdout.readline() == "ready\n"
    assert list(temporary.iterdir())
    process.send_signal(signal.SIGTERM)
    assert process.wait(60) != 0
    assert not list(temporary.iterdir())

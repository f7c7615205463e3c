"""`favilla submit`: flags, their precedence, and the life of its processes."""

import os
import signal
import zipfile

import pytest

SHOW_SETTINGS = """
    import sys
    spark = SparkSession.builder.config("spark.test.code", "code").getOrCreate()
    for key in sys.argv[1:]:
        print(spark.conf.get(key, "unset"))
"""
REPORT_ENGINE = """
    import time
    spark = SparkSession.builder.getOrCreate()
    spark.range(1).count()
    print(spark.sparkContext._engine._process.pid, flush=True)
"""
ENDLESS_QUERY = "spark.range(10**14).where('id % 7 = 9 - id').count()"


def test_arguments_after_the_script_are_the_scripts(favilla):
    script = favilla.write("job.py", "import sys; print(__name__, sys.argv[1:]); sys.exit(7)")
    result = favilla.run("submit", "--name", "a", script, "--name", "b", "--", "-h", "")
    assert result.stdout == "__main__ ['--name', 'b', '--', '-h', '']\n"
    assert result.returncode == 7


def test_a_result_may_only_be_so_large_unless_it_is_streamed(favilla):
    script = favilla.script("""
        spark = SparkSession.builder.getOrCreate()
        rows = spark.range(200_000)
        pairs = spark.sparkContext.range(20_000).map(lambda n: str(n) * 20)
        for action in (rows.collect, rows.toPandas, pairs.collect):
            try:
                action()
            except Exception as error:
                print("is bigger than spark.driver.maxResultSize (1.0 MiB)" in str(error))
        print(*(sum(1 for _ in each.toLocalIterator()) for each in (rows, pairs)))
    """)
    printed = favilla.lines("submit", "--conf=spark.driver.maxResultSize=1m", script)
    assert printed == ["True"] * 3 + ["200000 20000"]


def test_code_beats_flags_beat_conf_beats_the_defaults_file(favilla):
    keys = ["spark.test.code", "spark.app.name", "spark.test.conf", "spark.test.file"]
    favilla.write("conf/spark-defaults.conf", "".join(f"{key} file\n" for key in keys))
    favilla.env["SPARK_HOME"] = str(favilla.folder)
    flags = ["--name=first", "--name", "flag", *(f"--conf={key}=conf" for key in keys[:3])]
    printed = favilla.lines("submit", *flags, favilla.script(SHOW_SETTINGS), *keys)
    assert printed == ["code", "flag", "conf", "file"]


@pytest.mark.parametrize(
    ("flags", "other"), [([], "unset"), (["--load-spark-defaults"], "default")]
)
def test_a_properties_file_replaces_the_defaults_file(favilla, flags, other):
    favilla.write("spark-defaults.conf", "spark.a default\nspark.b default\n")
    favilla.env["SPARK_CONF_DIR"] = str(favilla.folder)
    flags = [*flags, "--properties-file", favilla.write("mine.conf", "spark.a mine")]
    printed = favilla.lines("submit", *flags, favilla.script(SHOW_SETTINGS), "spark.a", "spark.b")
    assert printed == ["mine", other]


def test_properties_follow_javas_syntax(favilla):
    text = r"""
        # spark.a comment \
        spark.a=x=y
        ! spark.b comment
        spark.b  :  two words
        spark.c one,\
                two
        spark.d\ e \u00e9\ud83d\ude00\\
        spark.f
    """
    flags = ["--properties-file", favilla.write("p", text.replace("\n", "\r\n"))]
    keys = ["spark.a", "spark.b", "spark.c", "spark.d e", "spark.f"]
    printed = favilla.lines("submit", *flags, favilla.script(SHOW_SETTINGS), *keys)
    assert printed == ["x=y", "two words", "one,two", "é😀\\", ""]


def test_defaults_and_jvm_tuning(favilla):
    flags = ["--executor-memory", "2g", "--num-executors", "4", "--deploy-mode", "client"]
    flags += ["--conf", "spark.serializer=org.apache.spark.serializer.KryoSerializer"]
    flags += ["--driver-java-options", "-XX:+UseG1GC -Duser.timezone=Asia/Tokyo", "--jars", ""]
    keys = ["spark.app.name", "spark.master", "spark.sql.session.timeZone"]
    printed = favilla.lines("submit", *flags, favilla.script(SHOW_SETTINGS), *keys)
    assert printed == ["job.py", "local[*]", "Asia/Tokyo"]


def test_a_master_in_the_code_wins(favilla):
    code = "print(SparkSession.builder.master('local[3]').getOrCreate().sparkContext.master)"
    assert favilla.lines("submit", "--master", "yarn", favilla.script(code)) == ["local[3]"]


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        (["--jars", "a.jar"], "--jars"),
        (["--conf", "spark.jars.packages=a:b:1"], "spark.jars.packages"),
        (["--class", "Main"], "--class"),
        (["--deploy-mode", "cluster"], "--deploy-mode cluster"),
        (["--master", "yarn"], "yarn"),
        (["--master", "k8s://https://localhost:1"], "Kubernetes"),
        (["--master", "local-cluster[2,1]"], "local-cluster[WORKERS,CORES,MiB]"),
        (["--master", "local-cluster[1,1,512]", "--executor-memory", "1g"], "executor.memory"),
        (["--master", "local-cluster[1,1,512]", "--executor-cores", "2"], "executor.cores"),
        (["--master", "spark://localhost:1,localhost:2"], "standby masters"),
        (["--executor-memory", "much"], "spark.executor.memory"),
        (["--status", "driver-1"], "--status"),
        (["--master", "local[x]"], "local[x]"),
        (["--conf", "spark.sql.ansi.enabled=maybe"], "spark.sql.ansi.enabled"),
        (["--conf", "spark.a"], "KEY=VALUE"),
        (["--properties-file", "absent.conf"], "absent.conf"),
        (["--files", "absent.json"], "absent.json"),
        (["--no-such-flag"], "--no-such-flag"),
        (["app.jar"], ".jar"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(favilla, flags, named):
    assert named in favilla.failure("submit", *flags, favilla.script(SHOW_SETTINGS))


def test_job_files_reach_the_driver(favilla):
    favilla.write("lib/helper.py", "VALUE = 1")
    favilla.write("lib/neighbour.py", "")
    favilla.write("data/a.txt", "text")
    with zipfile.ZipFile(favilla.folder / "more.zip", "w") as archive:
        archive.writestr("zipped/__init__.py", "VALUE = 2")
    script = favilla.script("""
        import importlib.util, os, helper, zipped
        from pyspark import SparkFiles
        os.chdir("lib")
        SparkSession.builder.getOrCreate()
        print(helper.VALUE, zipped.VALUE, importlib.util.find_spec("neighbour"))
        print(open(SparkFiles.get("a.txt")).read())
        print(SparkFiles.getRootDirectory())
    """)
    flags = ["--py-files", "lib/helper.py,more.zip", "--files", "data/*.txt"]
    *printed, folder = favilla.lines("submit", *flags, script)
    assert printed == ["1 2 None", "text"]
    assert not os.path.exists(folder)


def test_a_local_cluster_can_be_named_in_the_code(favilla):
    script = favilla.script("""
        spark = SparkSession.builder.master("local-cluster[2,2,512]").getOrCreate()
        print(spark.sparkContext.master, spark.sparkContext.defaultParallelism)
        print(spark.range(100).groupBy(F.col("id") % 7).count().count())
    """)
    assert favilla.lines("run", script) == ["local-cluster[2,2,512] 4", "7"]


def test_the_engine_has_ended_when_submit_returns(favilla):
    (engine,) = favilla.lines("submit", favilla.script(REPORT_ENGINE))
    with pytest.raises(ProcessLookupError):
        os.kill(int(engine), 0)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_during_a_query_leaves_no_engine(favilla, number):
    process = favilla.start("submit", favilla.script(f"{REPORT_ENGINE}    {ENDLESS_QUERY}"))
    engine = int(process.stdout.readline())
    process.send_signal(number)
    assert process.wait(20) == -number
    assert favilla.ends_soon(engine)


def test_a_forked_child_does_not_keep_the_engine_alive(favilla):
    code = """
    import os, sys
    if os.fork() == 0:
        print("forked", flush=True)
        sys.stdin.read()
        os._exit(0)
    time.sleep(60)
    """
    process = favilla.start("submit", favilla.script(REPORT_ENGINE + code))
    engine = int(process.stdout.readline())
    assert process.stdout.readline() == "forked\n"
    process.kill()
    assert favilla.ends_soon(engine)
    process.stdin.close()

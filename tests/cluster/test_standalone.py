"""The standalone master and its workers: sharing, restarts, files left behind and cluster mode."""

import os
import signal
import socket
import subprocess
import textwrap
from pathlib import Path

import pytest
from pyspark.errors.exceptions.connect import SparkConnectException

from tests.cluster.harness import PATIENCE_SECONDS, SHORT_TIMEOUTS, Process, wait_for
from tests.event_logs import Pages

LOCAL_CLUSTER = "local-cluster[2,1,512]"
WAIT = "--conf=spark.standalone.submit.waitAppCompletion=true"
QUERY = "SELECT sum(n) FROM (SELECT count(*) n FROM range(0, 1000, 1, 4) GROUP BY id % 10)"


def works(application):
    with application.session() as spark:
        return spark.sql(QUERY).first()[0] == 1000


def shortage(application):
    """Why a query gets no executor."""
    with application.session() as spark, pytest.raises(SparkConnectException) as caught:
        spark.conf.set("spark.favilla.scheduler.executorTimeout", "100ms")
        spark.sql(QUERY).collect()
    return str(caught.value)


def hold_shuffle_files(cluster, application):
    """Starts a query whose second stage never ends."""
    shuffled = "SELECT /*+ REPARTITION(2) */ id AS a FROM range(100)"
    query = f"SELECT max(hash(a, id)) FROM ({shuffled}), range(1000000000000000)"
    cluster.spawn("sql", ["--remote", application.url, "-e", query])
    wait_for(cluster.shuffle_files, "shuffle files")


def cores(application):
    return sorted(
        e["Executor Info"]["Total Cores"] for e in application.log.events("ExecutorAdded")
    )


def pids(cluster):
    return {executor.pid for executor in cluster.executors()}


def wait_for_log(daemon, text):
    wait_for(lambda: text in daemon.log(), f"{text!r} from {daemon.folder.name}")


def restart_master(cluster):
    cluster.start_master(port=int(cluster.url.rpartition(":")[2]))


def write_script(cluster, code, name="job.py"):
    path = cluster.folder / name
    path.parent.mkdir(exist_ok=True)
    path.write_text(textwrap.dedent(code))
    return str(path)


def submit(cluster, *arguments):
    return subprocess.run(
        [cluster.binary, "submit", "--master", cluster.url, *arguments],
        cwd=cluster.folder,
        env=cluster.environment,
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
    )


def ship(cluster, *arguments):
    """Submits in cluster mode, and gives the driver's id."""
    result = submit(cluster, "--deploy-mode", "cluster", *arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout.split()[0]


def wait_for_state(cluster, driver, state):
    wait_for(lambda: f"{driver} {state}" in submit(cluster, "--status", driver).stdout, state)


def driver_output(worker, driver):
    path = worker.folder / "work" / driver / "stdout"
    return path.read_text().split() if path.exists() else []


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, [2, 4]),
        ({"spark.cores.max": 3}, [1, 2]),
        ({"spark.executor.cores": 2}, [2, 2, 2]),
        ({"spark.executor.cores": 2, "spark.cores.max": 5}, [2, 2]),
        ({"spark.executor.cores": 1, "spark.executor.memory": "2g"}, [1, 1]),
        ({"spark.executor.instances": 1}, [4]),
    ],
)
def test_executors_have_the_size_that_was_asked_for(cluster, settings, expected):
    cluster.start_master()
    cluster.start_worker(cores=4, memory="2g")
    cluster.start_worker(cores=2, memory="2g")
    application = cluster.start_application(settings, executors=len(expected))
    assert works(application)
    assert cores(application) == expected
    assert len(cluster.executors()) == len(expected)


def test_applications_are_served_in_their_order(cluster):
    first = cluster.start().start_application()
    second, third = (cluster.start_application(executors=0) for _ in range(2))
    assert "spark.cores.max" in shortage(second)
    first.driver.terminate()
    second.log.wait_for("ExecutorAdded", 2)
    assert works(second) and cores(third) == []


def test_the_masters_page_and_an_executors_log_can_be_read(cluster):
    application = cluster.start().start_application()
    assert works(application)
    master, driver = Pages(cluster.master.log()), Pages(application.driver.log())
    wait_for(lambda: "Applications (1)" in master.text("/"), "the page to list the application")
    assert "Workers (2)" in master.text("/") and master.fetch("/", headers={})[0] == 401
    log = next(cluster.folder.glob("*/work/app-*/0/stderr"))
    log.write_text("a <line>")
    assert "a &lt;line&gt;" in driver.text("/executors/log?id=0")


def test_limited_applications_run_side_by_side(cluster):
    cluster.start_master(settings={"spark.deploy.defaultCores": 1})
    cluster.start_worker(cores=2, memory="2g")
    applications = [cluster.start_application() for _ in range(2)]
    assert all(works(application) and cores(application) == [1] for application in applications)


@pytest.mark.parametrize(
    ("workers", "settings", "reason"),
    [
        (0, {}, "the cluster has no workers"),
        (1, {"spark.executor.cores": 2}, "spark.executor.cores asks for 2 cores"),
        (
            1,
            {"spark.executor.memory": "2g"},
            "2048 MiB, but the largest worker has 1 core and 1024",
        ),
    ],
)
def test_an_application_says_what_it_waits_for(cluster, workers, settings, reason):
    application = cluster.start(workers).start_application(settings, executors=0)
    assert reason in shortage(application)
    cluster.start_worker(cores=2, memory="2g")
    assert works(application)


def test_a_missing_master_is_named(cluster):
    cluster.start_master().terminate()
    driver = cluster.spawn("server", ["--port", "0", "--master", cluster.url])
    assert driver.popen.wait(PATIENCE_SECONDS) == 1
    assert f"Cannot connect to {cluster.url.removeprefix('spark://')}" in driver.log()


def test_a_worker_waits_for_its_master(cluster):
    cluster.start_master().terminate()
    worker = cluster.spawn("worker", [cluster.url, "--work-dir", "work"])
    wait_for_log(worker, "Waiting for the master")
    restart_master(cluster)
    assert worker.first_line().startswith("127.0.0.1:")


def test_an_application_outlives_its_master(cluster):
    application = cluster.start().start_application()
    before = pids(cluster)
    cluster.master.kill()
    assert works(application)

    restart_master(cluster)
    wait_for(lambda: cluster.master.log().count("Registered") == 3, "everyone to be back")
    later = cluster.start_application(executors=0)
    assert "spark.cores.max" in shortage(later)
    assert works(application) and pids(cluster) == before

    cluster.executors()[0].kill()
    application.log.wait_for("ExecutorAdded", 3)
    application.driver.terminate()
    later.log.wait_for("ExecutorAdded", 2)


def test_what_died_while_the_master_was_down_is_made_good(cluster):
    cluster.settings = {"spark.worker.timeout": "2s"}
    cluster.start(cores=1)
    dead, alive = (cluster.start_application({"spark.cores.max": 1}, 1) for _ in range(2))
    hold_shuffle_files(cluster, dead)
    cluster.master.kill()
    dead.driver.kill()
    for executor in cluster.executors():
        executor.kill()
    restart_master(cluster)
    alive.log.wait_for("ExecutorAdded", 2)
    wait_for(lambda: not cluster.shuffle_files(), "the dead application's files to go")
    assert works(alive)


def test_a_silent_worker_is_lost_and_then_used_again(cluster):
    cluster.settings = SHORT_TIMEOUTS
    application = cluster.start().start_application()
    worker = cluster.workers[0]
    (old,) = worker.executors()
    worker.signal(signal.SIGSTOP)
    application.log.wait_for("ExecutorRemoved")
    assert works(application)
    worker.signal(signal.SIGCONT)
    application.log.wait_for("ExecutorAdded", 3)
    assert old.has_ended() and len(worker.executors()) == 1 and works(application)


def test_a_frozen_executor_is_ended_and_replaced(cluster):
    cluster.settings = SHORT_TIMEOUTS
    application = cluster.start(workers=1).start_application()
    (frozen,) = cluster.executors()
    frozen.signal(signal.SIGSTOP)
    assert frozen.has_ended(PATIENCE_SECONDS)
    assert works(application)


def test_executors_that_keep_failing_fail_the_application(cluster):
    cluster.start_master(settings={"spark.deploy.maxExecutorRetries": 3})
    # The worker starts its executors through this link, which then leads to a broken program.
    binary, cluster.binary = cluster.binary, cluster.folder / "favilla"
    try:
        os.link(binary.resolve(), cluster.binary)
    except OSError:
        cluster.binary.write_bytes(binary.read_bytes())
        cluster.binary.chmod(0o700)
    worker = cluster.start_worker()
    cluster.binary.unlink()
    Path(write_script(cluster, "#!/bin/sh\necho no such luck >&2\nexit 7", "favilla")).chmod(0o700)
    cluster.binary = binary

    code = "from pyspark.sql import SparkSession as S\nS.builder.getOrCreate().range(9).count()"
    result = submit(cluster, write_script(cluster, code))
    assert result.returncode == 1
    (log,) = worker.folder.glob("work/app-*/2/stderr")
    for words in ["3 executors in a row", "status 7", "no such luck", str(log)]:
        assert words in result.stderr


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_an_application_leaves_only_its_logs(cluster, number):
    application = cluster.start().start_application()
    executors = cluster.executors()
    hold_shuffle_files(cluster, application)
    application.driver.signal(number)
    assert all(executor.has_ended(PATIENCE_SECONDS) for executor in executors)
    wait_for(lambda: not cluster.shuffle_files(), "the shuffle files to go")
    assert len(list(cluster.folder.glob("worker-*/work/app-*/*/stderr"))) == 2


def test_a_killed_workers_files_go_when_the_next_one_starts(cluster):
    local = cluster.folder / "shared"
    cluster.settings = {"spark.local.dir": local}
    cluster.start().start_application()
    killed, survivor = cluster.workers
    (executor,), before = killed.executors(), set(local.glob("favilla-worker-*"))
    killed.kill()
    assert executor.has_ended(PATIENCE_SECONDS)
    successor = cluster.start_worker()
    wait_for(lambda: sum(folder.exists() for folder in before) == 1, "one folder to go")
    for worker in (survivor, successor):
        worker.terminate()
        assert worker.popen.wait() == 0
    assert not list(local.glob("favilla-worker-*")) and not cluster.executors()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_local_cluster_ends_with_its_driver(cluster, number):
    local = cluster.folder / "shared"
    cluster.settings = {"spark.local.dir": local}
    cluster.secret_file.unlink()
    application = cluster.start_application(executors=2, master=LOCAL_CLUSTER)
    executors, folders = cluster.executors(), list(local.glob("favilla-worker-*"))
    assert works(application) and len(executors) == len(folders) == 2
    assert all(os.getpgid(executor.pid) == executor.pid for executor in executors)

    application.driver.signal(number)
    assert all(it.has_ended(PATIENCE_SECONDS) for it in [application.driver, *executors])
    if number == signal.SIGKILL:
        cluster.start_application(executors=2, master=LOCAL_CLUSTER).driver.terminate()
    assert not any(folder.exists() for folder in folders)
    assert not cluster.secret_file.exists()


def test_job_files_reach_each_executor(cluster):
    write_script(cluster, "text", "data/a.txt")
    write_script(cluster, "VALUE = 1", "helper.py")
    code = """
        from pyspark.sql import SparkSession
        SparkSession.builder.getOrCreate().range(9).count()
        input()
    """
    flags = ["--files", "../data/*.txt", "--py-files", "../helper.py", write_script(cluster, code)]
    cluster.spawn("submit", ["--master", cluster.start().url, *flags])

    def copies(name):
        return [path.read_text() for path in cluster.folder.glob(f"worker-*/work/app-*/*/{name}")]

    wait_for(lambda: copies("a.txt") == ["text"] * 2, "the file")
    wait_for(lambda: copies("helper.py") == ["VALUE = 1"] * 2, "the module")


def test_bad_daemon_options_are_refused(cluster):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        for command, flags, named in [
            ("master", ["--port", port], f"Cannot listen on 127.0.0.1:{port}"),
            ("worker", ["local[2]"], "spark://HOST:PORT"),
            ("worker", [f"spark://127.0.0.1:{port}", "--cores", "0"], "--cores"),
            ("worker", [f"spark://127.0.0.1:{port}", "--memory", "much"], "--memory"),
        ]:
            daemon = cluster.spawn(command, flags)
            assert daemon.popen.wait(PATIENCE_SECONDS) != 0 and named in daemon.log()


def test_a_worker_reads_sparks_variables(cluster):
    cluster.start_master()
    cluster.environment |= {
        "SPARK_WORKER_CORES": "3",
        "SPARK_WORKER_MEMORY": "1500m",
        "SPARK_WORKER_DIR": "there",
        "SPARK_LOCAL_DIRS": "here",
    }
    worker = cluster.spawn("worker", [cluster.url])
    wait_for_log(cluster.master, f"at {worker.first_line()} with 3 cores and 1500 MiB")
    assert (worker.folder / "there").is_dir() and list(worker.folder.glob("here/favilla-worker-*"))


SLEEPER = """
    import os, time
    print(os.getpid())
    time.sleep(600)
"""


def test_cluster_mode_runs_the_script_on_a_worker_among_its_files(cluster):
    worker = cluster.start(workers=0).start_worker(cores=2, memory="2g")
    write_script(cluster, "VALUE = 5", "lib/helper.py")
    write_script(cluster, "text", "data/a.txt")
    code = f"""
        import sys, helper
        from pyspark import SparkFiles
        from pyspark.sql import SparkSession
        spark = SparkSession.builder.getOrCreate()
        print(helper.VALUE, open("a.txt").read(), open(SparkFiles.get("a.txt")).read(), sys.argv[1])
        print(spark.sql({QUERY!r}).first()[0], spark.conf.get("spark.mine"))
        print(spark.sparkContext.appName)
    """
    flags = ["--py-files", "lib/helper.py", "--files", "data/*.txt", "--conf", "spark.mine=yes"]
    driver = ship(cluster, WAIT, *flags, write_script(cluster, code), "--day")
    expected = ["5", "text", "text", "--day", "1000", "yes", "job.py"]
    assert driver_output(worker, driver) == expected
    assert "FINISHED" in submit(cluster, "--status", driver).stdout
    assert "with 1 core and 1024 MiB" in worker.log(), "the driver's share is not an executor's"


def test_a_drivers_failure_reaches_the_submitter(cluster):
    cluster.start(workers=1)
    script = write_script(cluster, "import sys\nprint('no data', file=sys.stderr)\nsys.exit(42)")
    result = submit(cluster, "--deploy-mode", "cluster", WAIT, script)
    driver = result.stdout.split()[0]
    assert result.returncode == 42
    assert "no data" in result.stdout and f"work/{driver}" in result.stdout


def test_drivers_queue_and_can_be_killed(cluster):
    (worker,) = cluster.start(workers=1).workers
    script = write_script(cluster, SLEEPER)
    first, second, huge = (ship(cluster, "--driver-cores", n, script) for n in "119")
    wait_for_state(cluster, second, "SUBMITTED: no worker has 1 core")
    wait_for_state(cluster, huge, "SUBMITTED: spark.driver.cores asks for 9 cores")
    process = Process(int(wait_for(lambda: driver_output(worker, first), "its pid")[0]))
    for driver in (huge, first):
        assert f"{driver} KILLED" in submit(cluster, "--kill", driver).stdout
    assert process.has_ended(PATIENCE_SECONDS)
    wait_for_state(cluster, second, "RUNNING")
    assert "knows no driver nobody" in submit(cluster, "--kill", "nobody").stderr


def test_a_supervised_driver_runs_until_it_succeeds(cluster):
    (worker,) = cluster.start(workers=1).workers
    code = """
        import os, sys
        again = os.path.exists("ran")
        print(again)
        open("ran", "w").close()
        sys.exit(0 if again else 1)
    """
    driver = ship(cluster, "--supervise", WAIT, write_script(cluster, code))
    assert driver_output(worker, driver) == ["False", "True"]


@pytest.mark.parametrize("supervise", [False, True])
def test_a_driver_outlives_its_master_but_not_its_worker(cluster, supervise):
    (worker,) = cluster.start(workers=1).workers
    driver = ship(cluster, *["--supervise"] * supervise, write_script(cluster, SLEEPER))
    process = Process(int(wait_for(lambda: driver_output(worker, driver), "its pid")[0]))
    cluster.master.kill()
    restart_master(cluster)
    wait_for_state(cluster, driver, "RUNNING")
    assert not process.has_ended()

    spare = cluster.start_worker()
    worker.kill()
    assert process.has_ended(PATIENCE_SECONDS)
    if supervise:
        wait_for(lambda: driver_output(spare, driver), "it to run on the other worker")
    else:
        wait_for_state(cluster, driver, "ERROR: its worker was lost")


def test_a_waiting_submitter_outlives_the_master(cluster):
    (worker,) = cluster.start(workers=1).workers
    code = f"""
        import os, sys, time
        while not os.path.exists({str(cluster.folder / "go")!r}):
            time.sleep(0.01)
        sys.exit(9)
    """
    flags = ["--master", cluster.url, "--deploy-mode", "cluster", WAIT, write_script(cluster, code)]
    submitter = cluster.spawn("submit", flags)
    wait_for(lambda: "RUNNING" in (submitter.folder / "stdout").read_text(), "it to run")
    cluster.master.kill()
    (cluster.folder / "go").touch()
    wait_for_log(worker, "FAILED")
    restart_master(cluster)
    assert submitter.popen.wait(PATIENCE_SECONDS) == 9


def test_files_that_cannot_be_shipped_are_refused(cluster):
    cluster.start(workers=0)
    script = write_script(cluster, "pass")
    clashing = ",".join(write_script(cluster, name, f"{name}/same.txt") for name in "ab")
    with (cluster.folder / "sparse").open("w") as sparse:
        sparse.truncate(2**30 + 1)
    for flags, named in [
        (["--files", clashing, script], "another job file is named same.txt"),
        (["--files", "sparse", script], "1 GiB"),
        (["absent.py"], "absent.py"),
    ]:
        result = submit(cluster, "--deploy-mode", "cluster", *flags)
        assert result.returncode == 1 and named in result.stderr

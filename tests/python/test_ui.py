"""The pages and the REST API, of a running application and of the history server."""

import json
import re
import stat
import time

import pytest

from tests.event_logs import Log, Pages, even, history, skewed

JOB = """
    import sys
    spark = SparkSession.builder.appName("nightly").config("spark.my.token", "hush").getOrCreate()
    rows = spark.range(0, 300_000, 1, 4).selectExpr("id", "id % 7 k").repartition(3, "k").cache()
    rows.join(spark.range(5), F.col("k") == F.lit(3)).where("concat(k, 'hush') != 'x'").count()
    print(spark.sparkContext.uiWebUrl)
    sys.stdin.readline()
    try:
        spark.range(10**15).selectExpr("max(id % 7)").collect()
    except Exception as error:
        print(error.getCondition())
"""


def until(find):
    deadline = time.monotonic() + 30
    while not (found := find()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


@pytest.fixture
def running(favilla, pytestconfig):
    master = pytestconfig.getoption("server_master") or "local[2]"
    process = favilla.start("submit", "--master", master, favilla.script(JOB))
    pages = Pages(process.stderr.readline())
    assert process.stdout.readline().strip() == pages.url
    until(lambda: {query["status"] for query in pages.api("sql")[1:]} == {"COMPLETED"})
    return process, pages


def crawl(pages, start):
    """Every page that the links lead to, but for other orders of a table."""
    seen, pending = {}, [start]
    while pending:
        if (path := pending.pop()) not in seen and "sort=" not in path:
            seen[path] = pages.text(path)
            pending += [
                own.replace("&amp;", "&") for own in re.findall('href="(/[^"]*)"', seen[path])
            ]
    return seen


def test_a_running_application_shows_its_work_and_no_secret(running):
    _, pages = running
    seen = crawl(pages, "/")
    assert "hush" not in "".join(seen.values()) and "spark.my.token" in seen["/environment"]
    assert re.search(r"count at \S+job.py:6", seen["/jobs"])
    assert "300,000" in seen["/storage"] and "MEMORY_AND_DISK" in seen["/storage"]
    assert any("standard error" in text for path, text in seen.items() if "/log/" in path)
    nodes = {node["nodeName"]: node["metrics"] for node in pages.api("sql")[0]["nodes"]}
    assert {"name": "number of output rows", "value": "300,000"} in nodes["Range"]
    assert (
        pages.api("stages/0")[0]["inputRecords"] + pages.api("stages/1")[0]["inputRecords"]
        == 300_000
    )
    finished = re.findall(r"completedTasks_total\{.*\} (\d+)", pages.text("/metrics/prometheus"))
    assert sum(map(int, finished)) == sum(job["numCompletedTasks"] for job in pages.api("jobs"))


def test_every_request_needs_the_token(running, favilla):
    process, pages = running
    assert stat.S_IMODE(pages.token_file.stat().st_mode) == 0o600
    for path in ("/", "/api/v1/applications", "/metrics", "/?token=", "/environment?token=1"):
        status, text = pages.fetch(path, headers={"Authorization": "Bearer", "Cookie": "a=b"})
        assert status == 401 and "nightly" not in text and pages.token not in text
    assert pages.fetch(f"/api/v1/version?token={pages.token}", headers={})[0] == 200
    assert "needs its token" in favilla.failure("doctor", pages.url)
    report = favilla.lines("doctor", pages.url, "--token-file", str(pages.token_file))
    assert report[0].startswith("nightly ran for")
    process.terminate()
    until(lambda: not pages.token_file.exists())


def test_a_job_can_be_killed_but_not_by_another_site(running):
    process, pages = running
    print(file=process.stdin, flush=True)
    job = until(lambda: pages.api("jobs?status=running"))[0]
    path, cookie = f"/jobs/job/kill/?id={job['jobId']}", f"favilla-{pages.url.rsplit(':')[-1]}"
    assert path in pages.text("/jobs")
    foreign = {"Cookie": f"{cookie}={pages.token}", "Origin": "http://localhost:1"}
    assert pages.fetch(path, "POST", foreign)[0] == 403 and pages.fetch(path)[0] == 404
    assert pages.api("jobs?status=running")
    pages.fetch(path, "POST", {**foreign, "Origin": pages.url})
    assert process.stdout.readline().strip() == "OPERATION_CANCELED"


def test_the_ui_can_be_turned_off(favilla):
    script = favilla.script("print(SparkSession.builder.getOrCreate().sparkContext.uiWebUrl)")
    result = favilla.run("submit", "--conf", "spark.ui.enabled=false", script)
    assert (result.stdout, result.stderr) == ("None\n", "")


def test_the_history_server_follows_its_folder(favilla_binary, tmp_path):
    log = Log("<b>", settings={"spark.db.url": "jdbc:x://ann:hush@db"}).stage(skewed())
    (tmp_path / "notes.txt").write_text("no log\n")
    with history(favilla_binary, tmp_path) as pages:
        assert "notes.txt: at line 1, it is not an event" in pages.text("/")
        log.save(tmp_path / "app-1")
        everything = "".join(crawl(pages, "/").values())
        assert "&lt;b&gt;" in everything and 'data-kind="skew"' in everything
        assert not any(text in everything for text in ("<b>", "hush", "javascript:"))
        log.stage(even(250)).save(tmp_path / "app-1")
        assert [job["numTasks"] for job in pages.api("jobs")] == [250, 8]
        for path in ("/history/app-2/", "/history/..%2Fnotes.txt/", "/history/app-1/jobs/job?id=9"):
            assert pages.fetch(path)[0] == 404
        assert pages.fetch("/history/app-1/stages?page=x")[0] == 400


def test_tasks_are_summed_sorted_and_paged(favilla_binary, tmp_path):
    tasks = [own | {"millis": n * 37 % 250 + 1} for n, own in enumerate(even(250))]
    Log().stage(tasks).save(tmp_path / "log")
    with history(favilla_binary, tmp_path) as pages:
        summary = pages.api("stages/0/0/taskSummary?quantiles=0,0.5,1")
        assert summary["duration"] == summary["executorRunTime"] == [1, 126, 250]
        slowest = pages.api("stages/0/0/taskList?sortBy=-runtime&offset=1&length=2")
        assert [own["duration"] for own in slowest] == [249, 248]
        assert pages.api("stages/0")[0]["shuffleReadRecords"] == 250 * 10**6
        page = pages.text("/history/app-1/stages/stage?id=0&sort=Duration&order=up&page=2")
        shown = re.findall(
            r'</td><td class="number">(\d+) ms</td><td class="number">1,000,000', page
        )
        assert list(map(int, shown)) == list(range(101, 201))
        assert json.loads(pages.text("/api/v1/applications?status=running")) == []

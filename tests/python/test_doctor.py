"""The logs that `favilla doctor` reads, and what it finds. `make doctor` scores real jobs."""

import gzip
import json
import random
import re
import struct

import cramjam
import pytest

from tests.event_logs import Log, even, skewed, task


@pytest.fixture
def doctor(favilla, tmp_path):
    def run(log, *flags):
        path = log.save(tmp_path / "log") if isinstance(log, Log) else str(log)
        return json.loads("\n".join(favilla.lines("doctor", "--json", path, *flags)))

    return run


def kinds(report):
    return [finding["kind"] for finding in report["findings"]]


STAGES = {
    "skew": skewed(),
    "memory-pressure": even(gc=900),
    "fetch-wait": even(fetch_wait=1000),
    "too-few-partitions": [task(20_000, shuffled=10**7)],
    "too-many-partitions": even(1000, 20, shuffled=5),
    "slow-host": [task(6000 if n < 4 else 1000, str(int(n >= 4)), rows=10**5) for n in range(28)],
    "lost-executor": [task(100, reason="ExecutorLostFailure"), *even()],
    "task-failures": [task(9000, reason="ExceptionFailure"), *even()],
}


@pytest.mark.parametrize("kind", STAGES)
def test_a_stage_with_one_fault_gets_that_finding(doctor, kind):
    (finding,) = doctor(Log().stage(even(2)).stage(STAGES[kind]))["findings"]
    assert (finding["kind"], finding["stage"]) == (kind, 1)
    assert finding["source"] == "collect at job.py:7" and finding["evidence"] and finding["fix"]


def test_a_first_task_that_only_warms_up_is_no_skew(doctor):
    assert kinds(doctor(Log().stage([task(9000, shuffled=10**6), *even()]))) == []


def test_a_fault_that_costs_little_of_a_run_is_left_out(doctor):
    assert kinds(doctor(Log().stage(skewed()).stage(even(millis=300_000), "save at a.py:1"))) == []


def test_findings_are_ranked_by_time_and_a_loop_gives_one(doctor):
    log = Log().stage(skewed())
    for _ in range(10):
        log.stage(even(gc=1000), "count at job.py:9")
    ranked = [(own["kind"], own["millis_at_stake"]) for own in doctor(log)["findings"]]
    assert ranked == [("memory-pressure", 40_000), ("skew", 28_000)]


@pytest.mark.parametrize(
    ("slow", "expected"),
    [
        (Log().stage(even(millis=8000, rows=4000)), ["input-growth"]),
        (Log().stage(even(millis=8000, rows=1000)), ["slowdown"]),
        (Log(settings={"spark.x": "2"}).stage(even(millis=8000, rows=1000)), ["settings-change"]),
        (Log(executors=1).stage([task(2000, rows=1000)] * 8), ["fewer-cores"]),
        (Log().stage(even(rows=1000)), []),
    ],
)
def test_a_baseline_says_what_changed(doctor, tmp_path, slow, expected):
    fast = Log().stage(even(rows=1000)).save(tmp_path / "fast")
    assert kinds(doctor(slow, "--baseline", fast)) == expected


def test_the_exit_code_follows_fail_on(favilla, tmp_path):
    log = Log().stage(skewed()).save(tmp_path / "log")
    flags = [[], ["--fail-on"], ["--fail-on", "spill,skew"], ["--fail-on=spill"], ["--fail-on=x"]]
    assert [favilla.run("doctor", log, *own).returncode for own in flags] == [0, 3, 3, 0, 2]


def test_names_cannot_drive_the_terminal(favilla, tmp_path):
    text = favilla.run("doctor", Log("a\x1b[2Jb").stage(skewed()).save(tmp_path / "log")).stdout
    assert "a [2Jb ran for" in text and "[skew]" in text


def blocks(data):
    return [data[start : start + 1000] for start in range(0, len(data), 1000)]


def lz4(data):
    packed = [(own, cramjam.lz4.compress_block(own, store_size=False)) for own in blocks(data)]
    header = struct.Struct("<8sBIII")
    return b"".join(header.pack(b"LZ4Block", 0x25, len(b), len(a), 0) + bytes(b) for a, b in packed)


def snappy(data):
    packed = [bytes(cramjam.snappy.compress_raw(block)) for block in blocks(data)]
    header = b"\x82SNAPPY\0" + struct.pack(">II", 1, 1)
    return header + b"".join(struct.pack(">I", len(block)) + block for block in packed)


def lzf(data):
    """Each block is one run of literals."""
    runs = [data[start : start + 32] for start in range(0, len(data), 32)]
    return b"".join(
        struct.pack(">2sBHHB", b"ZV", 1, len(r) + 1, len(r), len(r) - 1) + r for r in runs
    )


FORMS = {
    "zstd": lambda data: b"".join(bytes(cramjam.zstd.compress(block)) for block in blocks(data)),
    "gzip": gzip.compress,
    "lz4": lz4,
    "snappy": snappy,
    "lzf": lzf,
    "windows": lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n\r\n"),
    "unknown events": lambda data: b'{"Event":"org.example.Other","time":"noon"}\n' + data.rstrip(),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_log_gives_the_same_report(doctor, tmp_path, form):
    log = Log().stage(skewed())
    (tmp_path / "other").write_bytes(FORMS[form](log.text().encode()))
    assert doctor(tmp_path / "other") == doctor(log)


def test_a_rolling_log_is_read_in_order_from_its_last_compaction(doctor, tmp_path):
    log, folder = Log().stage(skewed()), tmp_path / "eventlog_v2_app-1"
    lines = log.text().encode().splitlines(keepends=True)
    folder.mkdir()
    (folder / "appstatus_app-1").touch()
    (folder / "events_7_app-1").write_text("superseded")
    (folder / "events_8_app-1.zstd.compact").write_bytes(FORMS["zstd"](b"".join(lines[:6])))
    (folder / "events_9_app-1").write_bytes(b"".join(lines[6:12]))
    (folder / "events_10_app-1.lz4").write_bytes(lz4(b"".join(lines[12:])))
    assert doctor(folder) == doctor(log)


@pytest.mark.parametrize(
    ("damage", "note"),
    [
        (lambda data: data[:-30], "log ends in the middle of line 46."),
        (lambda data: lz4(data)[:-30], "log cannot be read past line "),
        (lambda data: data.replace(b'"Index": 3,', b"\xff\0"), "4 in all. At line 14, "),
    ],
)
def test_a_damaged_log_gives_what_it_holds_and_says_where(doctor, tmp_path, damage, note):
    (tmp_path / "log").write_bytes(damage(Log().stage(skewed()).stage(even()).text().encode()))
    report = doctor(tmp_path / "log")
    assert kinds(report) == ["skew"] and note in report["notes"][0]


def test_no_damage_makes_it_panic(favilla, tmp_path):
    draw, text = random.Random(9), Log().stage(skewed()).stage(STAGES["slow-host"]).text()
    numbers = ["0", "-1", "9223372036854775807", "4294967295", "null", '"x"']
    for _ in range(40):
        words = text.split(" ")
        for place in draw.sample(range(len(words)), 60):
            if words[place][0].isdigit():
                words[place] = draw.choice(numbers) + words[place].lstrip("0123456789.")
        lines = " ".join(words).splitlines()
        (tmp_path / "log").write_text("\n".join([text.splitlines()[0], *draw.sample(lines, 70)]))
        assert favilla.lines("doctor", str(tmp_path / "log"))


@pytest.mark.parametrize(("depth", "notes"), [(900, 0), (1100, 1)])
def test_a_plan_may_be_deep(doctor, tmp_path, depth, notes):
    opening = '{"nodeName": "Project", "simpleString": "", "children": ['
    text = (
        Log().query("PLAN").stage(even()).text().replace('"PLAN"', opening * depth + "]}" * depth)
    )
    (tmp_path / "log").write_text(text)
    assert len(doctor(tmp_path / "log")["notes"]) == notes


@pytest.mark.parametrize(
    ("content", "cause"), [(None, "No such file"), ("", "it is empty"), ("a,b\n", "not an event")]
)
def test_what_is_no_log_is_refused_by_name(favilla, tmp_path, content, cause):
    if content is not None:
        (tmp_path / "odd").write_text(content)
    message = favilla.failure("doctor", "odd")
    assert "odd" in message and cause in message


JOB = """
    settings = {"spark.sql.autoBroadcastJoinThreshold": -1, "spark.sql.adaptive.enabled": False}
    spark = SparkSession.builder.config(map=settings).getOrCreate()
    rows = spark.range(0, 40_000, 1, 4).selectExpr("if(id % 10 > 0, KEY, string(id)) who")
    slow = F.udf(lambda who: __import__("time").sleep(2e-6) or who)
    rows.repartition(4, "who").select(slow("who")).write.format("noop").mode("append").save()
"""


@pytest.mark.parametrize(("key", "verdict"), [("'ann@example'", "not NULL"), ("null", "NULL")])
def test_skew_names_the_key_and_its_share_but_no_value(favilla, doctor, tmp_path, key, verdict):
    flags = [
        "--conf",
        "spark.eventLog.enabled=true",
        "--conf",
        f"spark.eventLog.dir={tmp_path}/logs",
    ]
    script = favilla.script(JOB.replace("KEY", key))
    said = favilla.run("submit", "--master", "local[2]", *flags, script).stderr
    (log,) = (tmp_path / "logs").iterdir()
    finding = doctor(log)["findings"][0]
    assert finding["kind"] == "skew" and finding["source"].endswith("job.py:7")
    assert re.search(
        f"key who. The hottest has (89|90|91)% of them, and is {verdict}", str(finding)
    )
    assert "favilla doctor: One task has far more data" in said
    assert "ann@" not in log.read_text() + said

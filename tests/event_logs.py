"""Writes event logs of made-up applications, and reads pages and the REST API."""

import json
import re
import subprocess
import urllib.error
import urllib.request
from contextlib import contextmanager
from pathlib import Path

START = 1_700_000_000_000
_SQL = "org.apache.spark.sql.execution.ui.SparkListener"
_GROUPS = {
    "rows": ("Input Metrics", "Records Read"),
    "size": ("Input Metrics", "Bytes Read"),
    "shuffled": ("Shuffle Read Metrics", "Total Records Read"),
    "fetch_wait": ("Shuffle Read Metrics", "Fetch Wait Time"),
    "gc": ("JVM GC Time",),
}


def task(millis, executor="0", reason="Success", **metrics):
    return {"millis": millis, "executor": executor, "reason": reason, "metrics": metrics}


class Log:
    """Each stage is a job, and its tasks follow each other on each executor."""

    def __init__(self, name="nightly", executors=2, settings=None):
        self.events, self.clock, self.stages, self.tasks = [], START, 0, 0
        self.add("LogStart", {"Spark Version": "3.5.1"})
        self.add("EnvironmentUpdate", {"Spark Properties": settings or {}})
        self.add("ApplicationStart", {"App Name": name, "App ID": "app-1", "Timestamp": START})
        for number in range(executors):
            info = {
                "Host": f"host{number}",
                "Total Cores": 1,
                "Log Urls": {"out": "javascript:f()"},
            }
            self.add("ExecutorAdded", {"Executor ID": str(number), "Executor Info": info})

    def add(self, name, fields, prefix="SparkListener"):
        self.events.append({"Event": prefix + name, **fields})

    def query(self, plan):
        self.add("SQLExecutionStart", {"executionId": 0, "sparkPlanInfo": plan}, _SQL)
        return self

    def stage(self, tasks, name="collect at job.py:7"):
        number, self.stages = self.stages, self.stages + 1
        info = {"Stage ID": number, "Stage Name": name, "Number of Tasks": len(tasks)}
        start = {"Job ID": number, "Submission Time": self.clock, "Stage Infos": [dict(info)]}
        self.add("JobStart", start)
        info["Submission Time"], free = self.clock, {}
        self.add("StageSubmitted", {"Stage Info": dict(info)})
        for index, own in enumerate(tasks):
            launched = free.get(own["executor"], self.clock)
            free[own["executor"]] = launched + own["millis"]
            self._task(number, index, launched, own)
        self.clock = info["Completion Time"] = max(free.values())
        self.add("StageCompleted", {"Stage Info": info})
        end = {"Completion Time": self.clock, "Job Result": {"Result": "JobSucceeded"}}
        self.add("JobEnd", {"Job ID": number, **end})
        return self

    def _task(self, stage, index, launched, own):
        info = {"Task ID": self.tasks, "Index": index, "Executor ID": own["executor"]}
        info["Launch Time"], self.tasks = launched, self.tasks + 1
        self.add("TaskStart", {"Stage ID": stage, "Task Info": info})
        metrics = {"Executor Run Time": own["millis"]}
        for name, value in own["metrics"].items():
            *group, key = _GROUPS[name]
            (metrics.setdefault(group[0], {}) if group else metrics)[key] = value
        end = {"Task End Reason": {"Reason": own["reason"]}, "Task Metrics": metrics}
        info = {**info, "Finish Time": launched + own["millis"]}
        self.add("TaskEnd", {"Stage ID": stage, "Task Info": info, **end})

    def text(self):
        end = {"Event": "SparkListenerApplicationEnd", "Timestamp": self.clock}
        return "".join(json.dumps(event) + "\n" for event in [*self.events, end])

    def save(self, path):
        path.parent.mkdir(exist_ok=True)
        path.write_text(self.text())
        return str(path)


def even(count=8, millis=2000, **metrics):
    return [task(millis, str(n % 2), **{"shuffled": 10**6, **metrics}) for n in range(count)]


def skewed():
    return [task(30_000, shuffled=10**8), *even(7)]


class Pages:
    """Made from the line that invites to them, off a terminal."""

    def __init__(self, invitation):
        self.url, path = re.search(r"(http://\S+) \(its token is in (.+)\)", invitation).groups()
        self.token_file = Path(path)
        self.token = self.token_file.read_text().strip()

    def fetch(self, path, method="GET", headers=None):
        """The status and the text. Without `headers`, it sends the token."""
        headers = {"Authorization": f"Bearer {self.token}"} if headers is None else headers
        request = urllib.request.Request(self.url + path, method=method, headers=headers)
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(request, timeout=60) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def text(self, path):
        status, text = self.fetch(path)
        assert status == 200, text
        return text

    def api(self, path):
        """Of the newest application."""
        (application, *_) = json.loads(self.text("/api/v1/applications"))
        return json.loads(self.text(f"/api/v1/applications/{application['id']}/{path}"))


@contextmanager
def history(binary, folder):
    command = [binary, "history", "--port", "0", folder]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            pages = Pages(server.stdout.readline())
            pages.pid = server.pid
            yield pages
        finally:
            server.terminate()

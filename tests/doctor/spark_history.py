"""Compares our REST API with that of Spark's history server, on the same logs."""

import json
import shutil
import tempfile
import urllib.request
from collections import Counter
from pathlib import Path

from scripts import servers
from tests.event_logs import history

# Spark counts a file's own time, shows metrics with their spread, and has more kinds of node.
# Its error has the stack trace. The docs give the other differences.
_OWN_FIELDS = ("favilla", "lastUpdated", "nodes", "edges", "errorMessage")
_IDS = ("jobId", "stageId", "attemptId", "taskId", "id")


def _differences(ours, theirs, path):
    """Spark may have more fields."""
    if isinstance(ours, dict) and isinstance(theirs, dict):
        own_fields = _OWN_FIELDS + ("totalGCTime",) * (ours.get("id") == "driver")
        for key in (key for key in ours if not key.startswith(own_fields)):
            yield from _differences(ours[key], theirs.get(key), f"{path}.{key}")
    elif isinstance(ours, list) and isinstance(theirs, list) and len(ours) == len(theirs):
        if path.endswith("Ids") or (ours and isinstance(ours[0], dict)):
            ours, theirs = (sorted(own, key=_identity) for own in (ours, theirs))
        for pair in zip(ours, theirs, strict=True):
            yield from _differences(*pair, path)
    elif ours != theirs:
        yield path, ours, theirs


def _identity(item):
    return [str(item.get(key)) for key in _IDS] if isinstance(item, dict) else item


def _endpoints(get, application):
    root = f"/api/v1/applications/{application}"
    yield "application", root
    for name in ("jobs", "stages", "allexecutors", "sql"):
        yield name, f"{root}/{name}"
    for stage in get(f"{root}/stages?status=complete")[:4]:
        for name in ["taskList"] + ["taskSummary"] * (not stage["numFailedTasks"]):
            yield name, f"{root}/stages/{stage['stageId']}/{stage['attemptId']}/{name}"


def compare(logs):
    """Prints each kind of difference once, and returns whether there is none."""
    opener, counts = urllib.request.build_opener(urllib.request.ProxyHandler({})), Counter()
    with tempfile.TemporaryDirectory(prefix="favilla-history-") as folder:
        for log in logs:
            (shutil.copytree if log.is_dir() else shutil.copy)(log, Path(folder, log.name))
        with (
            servers.spark_history(Path(folder)) as spark,
            history(servers.favilla_binary(), folder) as pages,
        ):

            def ours(path):
                return json.loads(pages.text(path))

            for application in ours("/api/v1/applications"):
                for name, path in _endpoints(ours, application["id"]):
                    with opener.open(spark.url + path) as response:
                        found = list(_differences(ours(path), json.load(response), name))
                    for field, own, theirs in found:
                        counts[field] += 1
                        if counts[field] == 1:
                            print(f"{application['name']} {field}: {own!r:.99} for {theirs!r:.99}")
    print(f"{len(logs)} logs: {counts.total()} values differ from Spark's history server")
    return not counts

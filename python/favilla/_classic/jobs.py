"""Each thread's job group, tags and properties, and the status of the jobs that this driver ran."""

from __future__ import annotations

import functools
import itertools
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from pyspark.sql import SparkSession

from favilla._classic.errors import Unsupported

GROUP = "spark.jobGroup.id"
DESCRIPTION = "spark.job.description"
INTERRUPT = "spark.job.interruptOnCancel"
CALL_SITE = "callSite.short"
_LIBRARIES = ("pyspark.", "favilla.")
_REMEMBERED_JOBS = 1000


class _Labels(threading.local):
    def __init__(self) -> None:
        self.properties: dict[str, str] = {}
        self.tags: set[str] = set()


labels = _Labels()


def property_tag(key: str, value: str) -> str:
    """Properties travel as a request's tags, which the engine can also interrupt by."""
    return f"favilla.property:{key}\0{value}"


def job_tag(tag: str) -> str:
    return f"favilla.tag:{tag}"


def request_tags() -> list[str]:
    properties = {CALL_SITE: _call_site(), **labels.properties}
    return [*itertools.starmap(property_tag, properties.items()), *map(job_tag, labels.tags)]


def _call_site() -> str:
    """The PySpark method that the program is in, and the line that called it."""
    frame, action = sys._getframe(), "action"
    while frame.f_back and str(frame.f_globals.get("__name__")).startswith(_LIBRARIES):
        if not frame.f_code.co_name.startswith(("_", "<", "wrap")):
            action = frame.f_code.co_name
        frame = frame.f_back
    file = frame.f_code.co_filename.encode(errors="replace").decode()
    return f"{action} at {file}:{frame.f_lineno}"


def _with_labels_of_this_thread(target: Callable[..., Any], session: Any) -> Callable[..., Any]:
    properties, tags = dict(labels.properties), set(labels.tags)
    session_tags = set(session.getTags()) if session else set()

    @functools.wraps(target)
    def run(*args: Any, **kwargs: Any) -> Any:
        labels.properties, labels.tags = dict(properties), set(tags)
        if session:
            type(session)._set_default_and_active_session(session)
            for tag in session_tags:
                session.addTag(tag)
        return target(*args, **kwargs)

    return run


class InheritableThread(threading.Thread):
    """A thread that starts with the job group, properties and tags of the one that starts it."""

    def __init__(self, target: Any, *args: Any, session: Any = None, **kwargs: Any) -> None:
        super().__init__(kwargs.pop("group", None), target, *args, **kwargs)
        self._session = session

    def start(self) -> None:
        self.run = _with_labels_of_this_thread(self.run, self._session)  # type: ignore[method-assign]
        super().start()


def inheritable_thread_target(f: Any) -> Callable[..., Any]:
    """Takes the function to wrap, or a session whose tags it should inherit too."""
    if isinstance(f, SparkSession) or not callable(f):
        return functools.partial(_with_labels_of_this_thread, session=f)
    return _with_labels_of_this_thread(f, None)


class SparkJobInfo(NamedTuple):
    jobId: int
    stageIds: list[int]
    status: str


class SparkStageInfo(NamedTuple):
    stageId: int
    currentAttemptId: int
    name: str
    numTasks: int
    numActiveTasks: int
    numCompletedTasks: int
    numFailedTasks: int


class SparkExecutorInfo(NamedTuple):
    host: str
    port: int
    cacheSize: int
    numRunningTasks: int


@dataclass
class Job:
    id: int
    group: str | None
    description: str
    status: str = "RUNNING"
    tasks: int = 0
    running_tasks: int = 0
    finished_tasks: int = 0

    def end(self, succeeded: bool) -> None:
        self.status, self.running_tasks = "SUCCEEDED" if succeeded else "FAILED", 0
        if succeeded:
            self.finished_tasks = self.tasks


class StatusTracker:
    """Each query or write is one job with one stage, whose id is the job's."""

    def __init__(self) -> None:
        self._jobs: dict[int, Job] = {}
        self._ids = itertools.count()

    def _begin(self) -> Job:
        properties = labels.properties
        job = Job(next(self._ids), properties.get(GROUP), properties.get(DESCRIPTION, "query"))
        self._jobs[job.id] = job
        self._jobs.pop(job.id - _REMEMBERED_JOBS, None)
        return job

    def getJobIdsForGroup(self, jobGroup: str | None = None) -> list[int]:
        return [job.id for job in reversed(list(self._jobs.values())) if job.group == jobGroup]

    def getActiveJobsIds(self) -> list[int]:
        return [job.id for job in list(self._jobs.values()) if job.status == "RUNNING"]

    getActiveStageIds = getActiveJobsIds

    def getJobInfo(self, jobId: int) -> SparkJobInfo | None:
        job = self._jobs.get(jobId)
        return SparkJobInfo(job.id, [job.id], job.status) if job else None

    def getStageInfo(self, stageId: int) -> SparkStageInfo | None:
        if (job := self._jobs.get(stageId)) is None:
            return None
        counts = job.tasks, job.running_tasks, job.finished_tasks, int(job.status == "FAILED")
        return SparkStageInfo(job.id, 0, job.description, *counts)

    def getExecutorInfos(self) -> list[SparkExecutorInfo]:
        raise Unsupported("StatusTracker.getExecutorInfos is unsupported: read the event log.")

"""Runs a standalone cluster of real processes on this machine, and ends all that it started.

A `Cluster` has its own folder and secret, and free ports. It finds executors through /proc, so it
needs Linux.
"""

import json
import os
import secrets
import select
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pyspark.sql.connect.session import SparkSession

from tests.sqltest import runner

T = TypeVar("T")
Settings = Mapping[str, object]
Event = dict[str, Any]

PATIENCE_SECONDS = 60

# A silent process is given up within seconds.
SHORT_TIMEOUTS: Settings = {
    "spark.network.timeout": "2s",
    "spark.shuffle.io.connectionTimeout": "800ms",
    "spark.shuffle.io.maxRetries": 1,
    "spark.shuffle.io.retryWait": "100ms",
}


def wait_for(
    probe: Callable[[], T | None], what: str, seconds: float = PATIENCE_SECONDS, pause: float = 0.01
) -> T:
    """The first true value that `probe` gives."""
    deadline = time.monotonic() + seconds
    while not (value := probe()):
        assert time.monotonic() < deadline, f"Waited {seconds} s for {what}"
        time.sleep(pause)
    return value


class Process:
    """Held by a descriptor, so a signal never reaches another process that got the same pid."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self._descriptor = os.pidfd_open(pid)

    def __del__(self) -> None:
        with suppress(AttributeError):
            os.close(self._descriptor)

    def signal(self, number: int) -> None:
        with suppress(ProcessLookupError):
            signal.pidfd_send_signal(self._descriptor, number)

    def has_ended(self, within: float = 0) -> bool:
        poller = select.poll()
        poller.register(self._descriptor, select.POLLIN)
        return bool(poller.poll(1000 * within))

    def kill(self) -> None:
        self.signal(signal.SIGKILL)
        assert self.has_ended(PATIENCE_SECONDS)

    def terminate(self) -> None:
        self.signal(signal.SIGTERM)
        assert self.has_ended(PATIENCE_SECONDS), f"Process {self.pid} ignored SIGTERM"


class Executor(Process):
    def __init__(self, pid: int, parent: "Daemon") -> None:
        super().__init__(pid)
        folder = Path(f"/proc/{pid}/cwd").readlink()
        self.id, self.application, self.parent = folder.name, folder.parent.name, parent


class Daemon(Process):
    """A master, a worker or a server. Its folder holds `stdout`, `stderr` and its local files."""

    def __init__(self, command: Sequence[str], folder: Path, environment: Mapping[str, str]):
        self.folder = folder
        folder.mkdir(parents=True)
        with (folder / "stdout").open("w") as stdout, (folder / "stderr").open("w") as stderr:
            self.popen = subprocess.Popen(
                command,
                cwd=folder,
                env=environment,
                stdin=subprocess.PIPE,
                stdout=stdout,
                stderr=stderr,
            )
        super().__init__(self.popen.pid)
        self._executors: dict[int, Executor] = {}

    def first_line(self) -> str:
        def line() -> str | None:
            ended = self.has_ended()
            first, newline, _ = (self.folder / "stdout").read_text().partition("\n")
            assert newline or not ended, f"{self.popen.args!r} ended:\n{self.log()}"
            return first if newline else None

        return wait_for(line, f"{self.folder.name} to start")

    def log(self) -> str:
        return (self.folder / "stderr").read_text(errors="replace")

    def executors(self) -> list[Executor]:
        """The live executors that it started. They are remembered, as they may outlive it."""
        self._executors = {pid: e for pid, e in self._executors.items() if not e.has_ended()}
        threads = [] if self.has_ended() else Path(f"/proc/{self.pid}/task").glob("*/children")
        for children in threads:
            with suppress(OSError):
                for pid in set(map(int, children.read_text().split())) - self._executors.keys():
                    if b"executor" in Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0"):
                        self._executors[pid] = Executor(pid, self)
        return list(self._executors.values())

    def kill(self) -> None:
        self.executors()
        super().kill()

    def close(self) -> None:
        self.kill()
        for executor in self.executors():
            executor.kill()
        self.popen.communicate()


@dataclass(frozen=True)
class Task:
    """One attempt that has ended."""

    stage: int
    index: int
    executor: str
    outcome: str
    launched: float
    finished: float
    rows_read: int
    rows_written: int
    event: Event

    @classmethod
    def of(cls, event: Event) -> "Task":
        info, metrics = event["Task Info"], event["Task Metrics"]
        return cls(
            stage=event["Stage ID"],
            index=info["Index"],
            executor=info["Executor ID"],
            outcome=event["Task End Reason"]["Reason"],
            launched=info["Launch Time"] / 1000,
            finished=info["Finish Time"] / 1000,
            rows_read=metrics["Shuffle Read Metrics"]["Total Records Read"],
            rows_written=metrics["Shuffle Write Metrics"]["Shuffle Records Written"],
            event=event,
        )


class EventLog:
    """Follows the one event log in a folder while it is written. Use it from one thread."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._events: list[Event] = []
        self._offset = 0

    def events(self, kind: str = "") -> list[Event]:
        """The events so far whose name ends with `kind`."""
        for path in self.folder.glob("*"):
            # The log is renamed when the application ends.
            with suppress(FileNotFoundError), path.open("rb") as log:
                log.seek(self._offset)
                whole_lines = b"".join(log.read().rpartition(b"\n")[:2])
                self._offset += len(whole_lines)
                self._events += map(json.loads, whole_lines.splitlines())
        return [event for event in self._events if event["Event"].endswith(kind)]

    def tasks(self, outcome: str | None = None) -> list[Task]:
        tasks = map(Task.of, self.events("TaskEnd"))
        return [task for task in tasks if outcome in (None, task.outcome)]

    def wait_for(self, kind: str, count: int = 1) -> list[Event]:
        wait_for(lambda: len(self.events(kind)) >= count, f"{count} of {kind}", pause=0.002)
        return self.events(kind)

    def wait_until_idle(self) -> None:
        """A client can have its rows before the log has the end of its query."""
        self.wait_for("SQLExecutionEnd", max(1, len(self.events("SQLExecutionStart"))))


@dataclass(frozen=True)
class Application:
    """A `favilla server`, which is the driver."""

    driver: Daemon
    url: str
    log: EventLog

    @contextmanager
    def session(self) -> Iterator[SparkSession]:
        with runner.session(self.url) as spark:
            yield spark


class Cluster(ExitStack):
    """`settings` go to every process. A `prefix` goes before a command, as `ip netns exec` does."""

    def __init__(self, binary: Path, folder: Path, settings: Settings | None = None) -> None:
        super().__init__()
        self.binary, self.folder, self.settings = binary, folder, settings or {}
        self.url = ""
        self.daemons: list[Daemon] = []
        self.workers: list[Daemon] = []
        folder.mkdir(parents=True, exist_ok=True)
        self.secret_file = folder / "secret"
        self.secret_file.touch(mode=0o600)
        self.secret_file.write_text(secrets.token_hex(32))
        self.environment = {
            **{key: value for key, value in os.environ.items() if not key.startswith("SPARK_")},
            "FAVILLA_SECRET_FILE": str(self.secret_file),
            "XDG_CONFIG_HOME": str(folder / "config"),
        }

    def start(self, workers: int = 2, cores: int = 1) -> "Cluster":
        self.start_master()
        for _ in range(workers):
            self.start_worker(cores)
        return self

    def start_master(
        self,
        port: int = 0,
        host: str = "127.0.0.1",
        settings: Settings | None = None,
        prefix: Sequence[str] = (),
    ) -> Daemon:
        self.master = self.spawn("master", ["--host", host, "--port", str(port)], settings, prefix)
        self.url = self.master.first_line()
        return self.master

    def start_worker(
        self,
        cores: int = 1,
        memory: str = "1g",
        settings: Settings | None = None,
        prefix: Sequence[str] = (),
    ) -> Daemon:
        """Returns once the master knows the worker."""
        flags = [self.url, "--cores", str(cores), "--memory", memory, "--work-dir", "work"]
        worker = self.spawn("worker", flags, settings, prefix)
        worker.first_line()
        self.workers.append(worker)
        return worker

    def start_application(
        self,
        settings: Settings | None = None,
        executors: int | None = None,
        master: str | None = None,
        prefix: Sequence[str] = (),
    ) -> Application:
        """Returns once the driver has `executors`, by default one for each worker."""
        log = EventLog(self.folder / f"events-{len(self.daemons)}")
        logging = {"spark.eventLog.enabled": True, "spark.eventLog.dir": log.folder}
        flags = ["--port", "0", "--master", master or self.url]
        driver = self.spawn("server", flags, {**logging, **(settings or {})}, prefix)
        application = Application(driver, driver.first_line(), log)
        log.wait_for("ExecutorAdded", len(self.workers) if executors is None else executors)
        return application

    def spawn(
        self,
        command: str,
        flags: Sequence[str],
        settings: Settings | None = None,
        prefix: Sequence[str] = (),
    ) -> Daemon:
        """Starts `favilla COMMAND`, to be ended with the cluster."""
        folder = self.folder / f"{command}-{len(self.daemons)}"
        settings = {"spark.local.dir": folder / "local", **self.settings, **(settings or {})}
        confs = [f"--conf={key}={_text(value)}" for key, value in settings.items()]
        words = [*prefix, str(self.binary), command, *confs, *flags]
        daemon = Daemon(words, folder, self.environment)
        self.daemons.append(daemon)
        self.callback(daemon.close)
        return daemon

    def executors(self) -> list[Executor]:
        return [executor for daemon in self.daemons for executor in daemon.executors()]

    def shuffle_files(self) -> list[Path]:
        """Each is .../APPLICATION/SHUFFLE/0/data-ATTEMPT.arrow."""
        # Unlike `glob`, this passes over folders that vanish meanwhile.
        found = (Path(at, name) for at, _, names in os.walk(self.folder) for name in names)
        return sorted(path for path in found if path.match("data-*.arrow"))

    def logs(self) -> str:
        """The end of what each process said, for the report of a failed test."""
        # Not a recursive search, which would meet shuffle folders as they are removed.
        paths = [*self.folder.glob("*/stderr"), *self.folder.glob("*/work/*/*/stderr")]
        logs = ((path, path.read_text(errors="replace")) for path in paths)
        return "".join(f"--- {path}\n{text[-3000:]}\n" for path, text in sorted(logs) if text)

    def __exit__(self, *exception: Any) -> Any:
        if self.daemons:
            # pytest shows this only for a test that failed.
            print(self.logs())
        return super().__exit__(*exception)


def _text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)

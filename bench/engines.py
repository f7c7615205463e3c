"""Keeps one engine running, and starts it again after a query that crashes or hangs it."""

import json
import select
import subprocess
from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from bench import suites
from bench.compare import Answer
from scripts import servers, venvs

NAMES = ["favilla", "spark", "sail", "duckdb", "polars"]
_WITH_MASTER = ["favilla", "spark"]
_WITH_OWN_SQL = ["duckdb", "polars"]


class QueryFailed(Exception):
    """A query or job ended with an error, a crash or a timeout."""


@dataclass(frozen=True)
class Options:
    favilla: Path | None
    spark_memory: str
    timeout: float
    repeat: int
    master: str | None = None
    # The limit of Favilla's driver and of each executor, in MiB.
    memory: int | None = None

    def local(self) -> "Options":
        return replace(self, master=None)


def runs(names: Sequence[str], options: Options) -> list[tuple[str, Options]]:
    """Each engine with its options. On a master, Favilla also runs locally, for comparison."""
    chosen = [(name, options if name in _WITH_MASTER else options.local()) for name in names]
    if options.master and "favilla" in names:
        chosen.append(("favilla", options.local()))
    return chosen


def label(name: str, options: Options) -> str:
    return f"{name}@master" if options.master else name


def environment(engine: str) -> Path:
    """The `bin` folder of the Python that drives `engine`."""
    return venvs.ensure("client" if engine == "favilla" else engine)


def new_server(name: str, options: Options) -> AbstractContextManager[servers.Server] | None:
    match name:
        case "favilla":
            limits = [f"--{role}-memory={options.memory}m" for role in ("driver", "executor")]
            return servers.favilla(
                options.favilla, options.master, limits if options.memory else []
            )
        case "spark":
            return servers.spark(options.spark_memory, options.master)
        case "sail":
            return servers.sail()
    return None


def read_reply(process: subprocess.Popen[str], timeout: float) -> Any:
    """The next line of JSON from `process`."""
    assert process.stdout
    if not select.select([process.stdout], [], [], timeout)[0]:
        raise QueryFailed(f"no answer in {timeout:g} s")
    if not (line := process.stdout.readline()):
        raise QueryFailed(f"ended with status {process.wait()}")
    return json.loads(line)


class Engine:
    def __init__(self, name: str, tables: dict[str, str], options: Options) -> None:
        self.name = name
        self.peak_bytes = self.largest_process_bytes = 0
        self._tables = tables
        self._options = options
        self._stack = ExitStack()
        self._server: servers.Server | None = None
        self._worker: subprocess.Popen[str] | None = None

    def run(self, sql: str) -> tuple[float, Answer]:
        """The seconds from sending the text to holding the rows, and the answer."""
        return self.request(sql if self.name in _WITH_OWN_SQL else suites.spark_dialect(sql))

    def request(self, query: object) -> tuple[float, Answer]:
        """The same for any query that `bench.worker` takes."""
        try:
            if not self._worker or (self._server and self._server.process.poll() is not None):
                self._start()
            reply = self._call(query)
        except (QueryFailed, BrokenPipeError) as error:
            self.close()
            raise QueryFailed(str(error)) from error
        if "error" in reply:
            raise QueryFailed(reply["error"])
        return reply["seconds"], Answer(reply["columns"], reply["rows"])

    def close(self) -> None:
        if process := self._server.process if self._server else self._worker:
            peaks = servers.peak_bytes(process.pid)
            self.peak_bytes = max(self.peak_bytes, sum(peaks))
            self.largest_process_bytes = max([self.largest_process_bytes, *peaks])
        self._stack.close()
        self._server = self._worker = None

    def _start(self) -> None:
        self.close()
        if server := new_server(self.name, self._options):
            self._server = self._stack.enter_context(server)
        command = [str(environment(self.name) / "python"), "-m", "bench.worker"]
        self._worker = subprocess.Popen(
            command, cwd=venvs.ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self._stack.callback(self._worker.wait)
        self._stack.callback(self._worker.kill)
        url = self._server.url if self._server else None
        self._call({"engine": self.name, "tables": self._tables, "url": url})

    def _call(self, request: object) -> Any:
        assert self._worker
        print(json.dumps(request), file=self._worker.stdin, flush=True)
        return read_reply(self._worker, self._options.timeout)

"""Starts Spark Connect servers on loopback, each in a scratch folder, and ends them after use."""

import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from scripts import venvs

_START_SECONDS = 300
_STOP_SECONDS = 10


@dataclass(frozen=True)
class Server:
    url: str
    process: subprocess.Popen[str]


def favilla_binary() -> Path:
    """`FAVILLA_BINARY`, else the `favilla` beside this interpreter, else the one on `PATH`."""
    folders = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    found = os.environ.get("FAVILLA_BINARY") or shutil.which("favilla", path=folders)
    if not found:
        raise FileNotFoundError("No favilla binary: run `make setup` or set FAVILLA_BINARY.")
    return Path(found).absolute()


@contextmanager
def favilla(
    binary: Path | None = None,
    master: str | None = None,
    arguments: Sequence[str] = (),
    folder: Path | None = None,
) -> Iterator[Server]:
    """Without a working `folder`, the server gets one that goes with it."""
    command = [str(binary or favilla_binary()), "server", "--port", "0", *arguments]
    if master:
        command += ["--master", master]
    # A token from the environment would be left out of the address that the server prints.
    with _running(
        command, {"SPARK_CONNECT_AUTHENTICATE_TOKEN": None}, pipe=True, folder=folder
    ) as process:
        url = process.stdout.readline().strip() if process.stdout else ""
        if not url.startswith("sc://"):
            raise RuntimeError(f"`{' '.join(command)}` printed {url!r} instead of its address")
        yield Server(url, process)


@contextmanager
def spark(driver_memory: str = "2g", master: str | None = None) -> Iterator[Server]:
    """Real Spark, which needs Java."""
    scripts, port, token = venvs.ensure("spark"), _free_port(), secrets.token_hex(16)
    settings = {
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": port,
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.memory": driver_memory,
        "spark.log.level": "OFF",
        "spark.ui.enabled": "false",
        **spark_master_settings(master),
    }
    command = [
        str(scripts / "spark-submit"),
        *(f"--conf={key}={value}" for key, value in settings.items()),
        "--class=org.apache.spark.sql.connect.service.SparkConnectServer",
        "spark-internal",
    ]
    environment = {**spark_environment(scripts), "SPARK_CONNECT_AUTHENTICATE_TOKEN": token}
    with _running(command, environment) as process:
        _await_port(process, port)
        yield Server(f"sc://localhost:{port}/;token={token}", process)


@contextmanager
def spark_history(folder: Path) -> Iterator[Server]:
    """Real Spark's history server, over the event logs in `folder`."""
    scripts, port = venvs.ensure("spark"), _free_port()
    options = f"-Dspark.history.fs.logDirectory={folder} -Dspark.history.ui.port={port}"
    command = [str(scripts / "spark-class"), "org.apache.spark.deploy.history.HistoryServer"]
    with _running(
        command, {**spark_environment(scripts), "SPARK_HISTORY_OPTS": options}
    ) as process:
        _await_port(process, port)
        yield Server(f"http://127.0.0.1:{port}", process)


def spark_environment(scripts: Path) -> dict[str, str]:
    """What `spark-submit` needs to find the Spark of an environment that is not activated."""
    return {"PYSPARK_PYTHON": str(scripts / "python"), "SPARK_LOCAL_IP": "127.0.0.1"}


def spark_master_settings(master: str | None) -> dict[str, object]:
    """Makes Spark use all that `master` offers, from its first query on."""
    settings: dict[str, object] = {"spark.master": master} if master else {}
    if sizes := re.fullmatch(r"local-cluster\[(\d+),(\d+),(\d+)]", (master or "").replace(" ", "")):
        workers, cores, memory = map(int, sizes.groups())
        settings |= {
            # The URL sizes the workers. An executor would still take only 1 GiB of that.
            "spark.executor.memory": f"{memory}m",
            "spark.cores.max": workers * cores,
            "spark.scheduler.minRegisteredResourcesRatio": 1,
        }
    return settings


@contextmanager
def sail() -> Iterator[Server]:
    port = _free_port()
    command = [str(venvs.ensure("sail") / "sail"), "spark", "server"]
    command += ["--ip", "127.0.0.1", "--port", str(port)]
    with _running(command, {"RUST_LOG": "error"}) as process:
        _await_port(process, port)
        yield Server(f"sc://localhost:{port}", process)


def peak_bytes(pid: int) -> list[int]:
    """The most that a live process and each of its descendants have had resident, on Linux."""
    peaks = []
    with suppress(OSError):
        if match := re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text()):
            peaks.append(int(match[1]) * 1024)
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):
            peaks += [
                peak for child in children.read_text().split() for peak in peak_bytes(int(child))
            ]
    return peaks


@contextmanager
def _running(
    command: Sequence[str],
    changes: Mapping[str, str | None],
    pipe: bool = False,
    folder: Path | None = None,
) -> Iterator[subprocess.Popen[str]]:
    environment = {k: v for k, v in {**os.environ, **changes}.items() if v is not None}
    stdout = subprocess.PIPE if pipe else subprocess.DEVNULL
    with (
        tempfile.TemporaryDirectory(prefix="favilla-server-") as scratch,
        subprocess.Popen(
            command,
            cwd=folder or scratch,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=stdout,
            text=True,
        ) as process,
    ):
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(_STOP_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def _await_port(process: subprocess.Popen[str], port: int) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.05)
    raise RuntimeError(f"{process.args!r} did not start to listen")

"""Runs programs in processes of their own, since activating Favilla changes a process for good."""

import os
import subprocess
import textwrap
import time
from pathlib import Path

import pytest

PRELUDE = "from pyspark.sql import SparkSession, functions as F\n"
_CLEARED = ("SPARK_", "PYSPARK_", "FAVILLA_SETTINGS", "MASTER")


class Launcher:
    """Runs the `favilla` command in a scratch folder, free of the machine's Spark settings."""

    def __init__(self, binary: Path, folder: Path):
        self.binary, self.folder = binary, folder
        self.env = {k: v for k, v in os.environ.items() if not k.startswith(_CLEARED)}
        self.env["FAVILLA_BINARY"] = str(binary)
        self.started: list[subprocess.Popen[str]] = []

    def write(self, name: str, text: str) -> str:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return name

    def script(self, code: str) -> str:
        return self.write("job.py", PRELUDE + textwrap.dedent(code))

    def start(self, *arguments: str, program=None, **options) -> subprocess.Popen[str]:
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        process = subprocess.Popen(
            [program or self.binary, *arguments],
            cwd=self.folder,
            env=self.env,
            text=True,
            start_new_session=True,
            **{**streams, **options},
        )
        self.started.append(process)
        return process

    def run(self, *arguments: str, stdin: str = "", program=None):
        process = self.start(*arguments, program=program)
        stdout, stderr = process.communicate(stdin, timeout=120)
        return subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr)

    def lines(self, *arguments: str, **options) -> list[str]:
        result = self.run(*arguments, **options)
        assert result.returncode == 0, result.stderr
        return result.stdout.splitlines()

    def failure(self, *arguments: str, **options) -> str:
        result = self.run(*arguments, **options)
        assert result.returncode != 0, result.stdout
        return result.stderr

    def check(self, code: str) -> None:
        """Runs code with assertions of its own, with a session named `spark`."""
        session = "spark = SparkSession.builder.master('local[2]').getOrCreate()\n"
        self.lines("run", self.script(session + textwrap.dedent(code)))

    @staticmethod
    def ends_soon(pid: int) -> bool:
        deadline = time.monotonic() + 10
        while time.monotonic() < deadline:
            state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True)
            if state.stdout.strip()[:1] in (b"", b"Z"):
                return True
            time.sleep(0.02)
        return False


@pytest.fixture
def favilla(favilla_binary, tmp_path):
    launcher = Launcher(favilla_binary, tmp_path)
    yield launcher
    for process in launcher.started:
        process.kill()
        process.wait()


@pytest.fixture
def table(spark, tmp_path):
    """The place for a Delta table."""
    from tests.python.delta_tables import Table

    return Table(spark, tmp_path / "t")

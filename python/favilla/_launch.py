"""The second half of the `favilla` command, which has parsed the flags and started Python.

`submit`, `run` and `shell` exec a fresh interpreter, so that the user's program sees plain
`python`: its flags, its `__main__`, its tracebacks and its exit code.
"""

import importlib
import json
import os
import shlex
import signal
import sys
from typing import NoReturn

from favilla import _activation, _files, _rehearsal, _settings


def main(mode: str, *arguments: str) -> None:
    try:
        settings = _pin_job_files()
        if mode == "sql":
            _activation.activate()
            from favilla import _sql

            sys.exit(_sql.main(*arguments))
        elif mode == "check":
            _activation.activate()
            importlib.import_module("pyspark")  # Loads our classic API, which the check consults.
            from favilla import _check

            sys.exit(_check.main(*arguments))
        elif mode == "submit":
            _submit(settings, *arguments)
        elif mode == "ship":
            _ship(*arguments)
        elif mode == "shell":
            _shell(settings)
        else:
            _exec(sys.executable, *arguments)
    except (ModuleNotFoundError, OSError, ValueError) as error:
        sys.exit(f"favilla: {error}")


def _pin_job_files() -> dict[str, str]:
    """Checks that the job's files exist, and records them in a form that survives a chdir."""
    settings = _settings.from_launcher()
    if pinned := _files.pinned(settings):
        settings.update(pinned)
        os.environ[_settings.VARIABLE] = json.dumps(settings)
    return settings


def _submit(settings: dict[str, str], script: str, *arguments: str) -> NoReturn:
    path = os.path.abspath(_files.local_path(script))
    os.environ.setdefault("PYTHONUNBUFFERED", "YES")  # As spark-submit does.
    _exec(_driver_python(settings), path, *arguments)


def _ship(script: str, *arguments: str) -> NoReturn:
    """Cluster mode: hands back to the command, now that the job's files have plain paths."""
    binary, path = os.environ["FAVILLA_BINARY"], os.path.abspath(_files.local_path(script))
    os.execv(binary, [binary, "ship", "--", path, *arguments])


def _shell(settings: dict[str, str]) -> NoReturn:
    """Uses PYTHONSTARTUP, which IPython and Jupyter honour as well as Python."""
    os.environ["FAVILLA_USER_STARTUP"] = os.environ.get("PYTHONSTARTUP", "")
    os.environ["PYTHONSTARTUP"] = os.path.join(os.path.dirname(__file__), "_shell.py")
    python = _driver_python(settings)
    options = shlex.split(os.environ.get("PYSPARK_DRIVER_PYTHON_OPTS", ""))
    if os.path.basename(python).startswith("python"):
        options = ["-q", "-i", *options]
    _exec(python, *options)


def _driver_python(settings: dict[str, str]) -> str:
    return (
        settings.get("spark.pyspark.driver.python")
        or settings.get("spark.pyspark.python")
        or os.environ.get("PYSPARK_DRIVER_PYTHON")
        or os.environ.get("PYSPARK_PYTHON")
        or sys.executable
    )


def _exec(python: str, *arguments: str) -> NoReturn:
    if python == sys.executable:
        _activation.require_client()
    _activation.activate_in_children()
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # An ignored signal would survive the exec.
    try:
        with _rehearsal.own_effects:
            os.execvp(python, [python, *arguments])
    except OSError as error:
        sys.exit(f"favilla: cannot start {python}: {error.strerror}")

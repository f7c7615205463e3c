"""The engine process that serves this Python process alone.

The engine reads its settings from a pipe, answers with its port and token, and exits when the
pipe closes. The kernel closes it however this process ends, so nothing is left behind.
"""

import atexit
import contextlib
import json
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Mapping

from favilla._rehearsal import own_effects

_EXIT_SECONDS = 10


class EngineError(RuntimeError):
    """The engine refused to start, or has gone."""


class Engine:
    """Starts in the background; `wait_until_ready` fills in the port, token and settings."""

    port: int
    token: str
    settings: dict[str, str]
    ui_url: str | None
    application_id: str

    def __init__(self, settings: Mapping[str, str]) -> None:
        flags = shlex.split(os.environ.get("PYSPARK_SUBMIT_ARGS", ""))
        # In a session of its own, the engine does not get the Ctrl-C meant for a query.
        with own_effects:
            self._process = subprocess.Popen(
                [_binary(), "engine"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                start_new_session=True,
                env={**os.environ, "FAVILLA_PYTHON": sys.executable},
            )
        assert self._process.stdin and self._process.stdout
        self._input, self._output = self._process.stdin, self._process.stdout
        _running.add(self)
        self._send({"flags": flags, "settings": list(settings.items())})

    def _send(self, message: object) -> None:
        # Whoever next needs the engine learns that it has gone.
        with contextlib.suppress(BrokenPipeError, ValueError):
            self._input.write(json.dumps(message).encode() + b"\n")
            self._input.flush()

    def export_log(self, record: Mapping[str, object]) -> None:
        if self._exports_logs:
            self._send(record)

    def wait_until_ready(self) -> None:
        line = self._output.readline()
        if not line:
            raise EngineError(self.exit_message() or "The Favilla engine did not start.")
        reply = json.loads(line)
        if "error" in reply:
            raise EngineError(reply["error"])
        self.port, self.token, self.settings = reply["port"], reply["token"], reply["settings"]
        self.ui_url, self.application_id = reply["ui"], reply["application"]
        self._exports_logs = reply["exports_logs"]

    @property
    def is_running(self) -> bool:
        return self in _running and self._process.poll() is None

    def exit_message(self) -> str | None:
        """Says how the engine ended, or gives None if it still runs a moment from now."""
        try:
            code = self._process.wait(timeout=1)
        except subprocess.TimeoutExpired:
            return None
        if code < 0:
            return f"The Favilla engine was killed by signal {-code}. Did memory run out?"
        return f"The Favilla engine has exited with code {code}."

    def stop(self) -> None:
        self._close_pipes()
        try:
            self._process.wait(timeout=_EXIT_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()

    def _close_pipes(self) -> None:
        _running.discard(self)
        with contextlib.suppress(BrokenPipeError):
            self._input.close()
        self._output.close()


def _binary() -> str:
    folders = [
        sysconfig.get_path("scripts"),
        os.path.dirname(sys.executable),
        sysconfig.get_path("scripts", sysconfig.get_preferred_scheme("user")),
        os.path.join(os.path.dirname(os.path.dirname(__file__)), "bin"),  # pip install --target
        *os.get_exec_path(),
    ]
    binary = os.environ.get("FAVILLA_BINARY") or shutil.which(
        "favilla", path=os.pathsep.join(folders)
    )
    if binary is None:
        raise EngineError("The favilla command is not installed beside Python or on PATH.")
    return binary


_running: set[Engine] = set()


@atexit.register
def _stop_all() -> None:
    for engine in list(_running):
        engine.stop()


def _disown_all() -> None:
    """A forked child must neither keep its parent's engine alive nor stop it."""
    for engine in list(_running):
        engine._close_pipes()


os.register_at_fork(after_in_child=_disown_all)

"""Imports the libraries once, and forks a worker for each set of sockets that the engine sends.

A worker lives as long as the engine holds its *leash*, one of those sockets. Since only this
process kills and reaps workers, no signal can go to a process id that has been reused.
"""

import contextlib
import gc
import json
import os
import selectors
import shutil
import signal
import socket
import sys
import tempfile
import traceback
from typing import NoReturn

from favilla import _activation, _rehearsal
from favilla._worker import memory, task
from favilla._worker.frames import END, FAILED, Channel

_SOCKETS = 3


def main(request: str, failure: Exception | None = None) -> NoReturn:
    """With a `failure`, each task gets that as its error."""
    launch = json.loads(request)
    temporary_folder, memory.cap = launch["temporary_folder"], launch["memory_cap"]
    orders = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    _rehearsal.guard()
    failure = failure or _import_libraries()
    os.makedirs(temporary_folder, exist_ok=True)
    task.cache = tempfile.mkdtemp(prefix="favilla-python-", dir=os.path.abspath(temporary_folder))
    parent = _Parent(orders, failure)
    try:
        parent.serve()
    finally:
        parent.kill_all()
        shutil.rmtree(task.cache, ignore_errors=True)
    os._exit(0)


def _import_libraries() -> Exception | None:
    gc.disable()
    try:
        _activation.require_client()
        _activation.patch_on_import()
        from favilla._worker import serve

        serve.prepare()
    except Exception as error:
        return error
    # The collector would otherwise write to every page that the workers share.
    gc.freeze()
    gc.enable()
    return None


class _Parent:
    def __init__(self, orders: socket.socket, failure: Exception | None) -> None:
        self._orders, self._failure = orders, failure
        self._leashes: dict[int, socket.socket] = {}
        # For each worker, `memory.system_kills` at its start.
        self._earlier_kills: dict[int, int] = {}
        self._signals, self._signal_writer = socket.socketpair()
        self._selector = selectors.DefaultSelector()

    def serve(self) -> None:
        self._signal_writer.setblocking(False)
        signal.set_wakeup_fd(self._signal_writer.fileno())
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        for source in (self._orders, self._signals):
            self._selector.register(source, selectors.EVENT_READ)
        while True:
            for key, _ in self._selector.select():
                if key.fileobj is self._signals:
                    self._signals.recv(4096)
                    self._reap()
                elif key.fileobj is not self._orders:
                    self._let_go(key.data)
                elif descriptors := socket.recv_fds(self._orders, 1, _SOCKETS)[1]:
                    self._fork(*(socket.socket(fileno=number) for number in descriptors))
                else:
                    return

    def kill_all(self) -> None:
        for pid in list(self._leashes):
            self._let_go(pid)

    def _fork(self, data: socket.socket, fetches: socket.socket, leash: socket.socket) -> None:
        with data, fetches:
            try:
                pid = os.fork()
            except OSError as error:
                with leash, contextlib.suppress(OSError):
                    leash.sendall(f"it could not be started ({error.strerror})".encode())
                return
            if pid == 0:
                self._be_worker(data, fetches, leash)
        with contextlib.suppress(OSError):
            os.setpgid(pid, pid)
        self._leashes[pid], self._earlier_kills[pid] = leash, memory.system_kills()
        self._selector.register(leash, selectors.EVENT_READ, pid)

    def _be_worker(
        self, data: socket.socket, fetches: socket.socket, leash: socket.socket
    ) -> NoReturn:
        try:
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            self._selector.close()
            inherited = [self._orders, self._signals, self._signal_writer, *self._leashes.values()]
            for other in [leash, *inherited]:
                other.close()
            task.fetches = Channel(fetches)
            if self._failure:
                _refuse(Channel(data), self._failure)
            else:
                from favilla._worker import serve

                serve.serve(Channel(data))
        except (EOFError, ConnectionError):
            os._exit(0)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)

    def _reap(self) -> None:
        with contextlib.suppress(ChildProcessError):
            while (ended := os.wait4(-1, os.WNOHANG))[0]:
                pid, status, usage = ended
                kills = memory.system_kills() - self._earlier_kills.pop(pid, 0)
                code = os.waitstatus_to_exitcode(status)
                self._let_go(pid, _describe(code, memory.peak_of(usage), kills > 0))

    def _let_go(self, pid: int, fate: str = "") -> None:
        """Kills what is left of the worker's process group."""
        if leash := self._leashes.pop(pid, None):
            self._selector.unregister(leash)
            with contextlib.suppress(OSError):
                os.killpg(pid, signal.SIGKILL)
            with leash, contextlib.suppress(OSError):
                leash.sendall(fate.encode())


def _refuse(channel: Channel, failure: Exception) -> None:
    text = "".join(traceback.format_exception_only(failure))
    channel.send(FAILED, f"Python workers cannot run in {sys.executable}. {text}".encode())
    while channel.receive()[0] != END:
        pass


def _describe(code: int, peak_bytes: int, system_has_killed: bool) -> str:
    if code >= 0:
        return f"it ended with exit code {code}"
    fate = f"it was killed by signal {-code} ({signal.strsignal(-code)})"
    # Native code mostly aborts or crashes where it is refused memory.
    if code == -signal.SIGKILL or (memory.cap and -code in (signal.SIGABRT, signal.SIGSEGV)):
        doubt = "" if code == -signal.SIGKILL and system_has_killed else "perhaps "
        peak = memory.mebibytes(peak_bytes)
        return f"{fate}, {doubt}because memory ran out. Its peak was {peak}. {memory.advice()}"
    return fate

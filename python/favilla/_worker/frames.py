"""Frames on a socket to the engine. `crates/python/src/frames.rs` describes them."""

import socket
import struct
from collections.abc import Callable
from typing import Any

BATCH, END, MEMORY, DONE, FAILED, PIECE = b"B", b"E", b"M", b"D", b"X", b"F"

_HEADER = struct.Struct("<cQ")
_BUFFER_BYTES = 4 << 20


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        connection.set_inheritable(False)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _BUFFER_BYTES)
        self._socket = connection

    def send(self, tag: bytes, payload: Any = b"") -> None:
        self._socket.sendall(_HEADER.pack(tag, len(payload)))
        self._socket.sendall(payload)

    def receive(self, allocate: Callable[[int], Any] = bytearray) -> tuple[bytes, Any]:
        tag, length = _HEADER.unpack(self._fill(bytearray(_HEADER.size)))
        return tag, self._fill(allocate(length))

    def _fill(self, buffer: Any) -> Any:
        rest = memoryview(buffer)
        while rest:
            count = self._socket.recv_into(rest, 0, socket.MSG_WAITALL)
            if count == 0:
                raise EOFError("The engine has let go of this worker.")
            rest = rest[count:]
        return buffer

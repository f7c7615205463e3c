"""Spark's pickle files, so that each engine reads the other's.

One is a Hadoop SequenceFile, version 6 and uncompressed. Its keys are empty, and each value is a
`byte[][]` in Java's serialization, whose members are pickled lists.
"""

from __future__ import annotations

import os
import struct
from collections.abc import Iterator
from typing import IO, Any

from favilla._rdd import tasks

_HEADER = (
    b"SEQ\x06"
    b"\x21org.apache.hadoop.io.NullWritable"
    b"\x22org.apache.hadoop.io.BytesWritable"
    b"\x00\x00"  # No compression, of records or of blocks.
    b"\x00\x00\x00\x00"  # No metadata.
)
_SYNC_BYTES = 16
# In place of a record's length, this announces the file's sync marker.
_SYNC = -1
_SYNC_INTERVAL = 100_000
_SEARCH_BYTES = 1 << 16
_INT = struct.Struct(">i")

# The start of a stream and of an array, with the description of its class.
_JAVA_OUTER = b"\xac\xed\x00\x05ur\x00\x03[[BK\xfd\x19\x15gg\xdb7\x02\x00\x00xp"
_JAVA_FIRST_INNER = b"ur\x00\x02[B\xac\xf3\x17\xf8\x06\x08T\xe0\x02\x00\x00xp"
# Later members refer to the first one's class.
_JAVA_NEXT_INNER = b"uq\x00~\x00\x02"


def write(file: IO[bytes], items: Iterator[Any], batch_size: int) -> None:
    marker, unsynced = os.urandom(_SYNC_BYTES), 0
    file.write(_HEADER + marker)
    for chunk in tasks.chunks(items, batch_size):
        if unsynced > _SYNC_INTERVAL:
            file.write(_INT.pack(_SYNC) + marker)
            unsynced = 0
        value = _JAVA_OUTER + _INT.pack(1) + _JAVA_FIRST_INNER + _sized(tasks.dumps(chunk))
        unsynced += file.write(struct.pack(">ii", _INT.size + len(value), 0) + _sized(value))


def read(file: IO[bytes], name: str, start: int = 0, end: int | None = None) -> Iterator[Any]:
    """The elements from the first sync marker at or after `start`, to the first after `end`."""
    return tasks.unpickled(
        member for value in _values(file, name, start, end) for member in _members(value, name)
    )


def _values(file: IO[bytes], name: str, start: int, end: int | None) -> Iterator[bytes]:
    if file.read(len(_HEADER)) != _HEADER:
        raise ValueError(f"{name} is not an uncompressed file of saveAsPickleFile")
    sync = _INT.pack(_SYNC) + file.read(_SYNC_BYTES)
    if start > 0:
        _seek_to(file, sync, max(start, file.tell()))
    while head := file.read(_INT.size):
        if head == sync[: _INT.size]:
            if end is not None and file.tell() - _INT.size >= end:
                return
            file.read(_SYNC_BYTES)
            continue
        length = int.from_bytes(head, "big")
        record = file.read(_INT.size + length)
        if len(record) < _INT.size + max(length, _INT.size):
            raise ValueError(f"{name} ends in the middle of a record")
        yield record[2 * _INT.size :]


def _seek_to(file: IO[bytes], marker: bytes, position: int) -> None:
    while True:
        file.seek(position)
        window = file.read(_SEARCH_BYTES + len(marker))
        if (found := window.find(marker)) >= 0:
            file.seek(position + found)
            return
        if len(window) <= _SEARCH_BYTES:
            return
        position += _SEARCH_BYTES


def _members(value: bytes, name: str) -> Iterator[bytes]:
    if not value.startswith(_JAVA_OUTER):
        raise ValueError(f"{name} holds Java objects, not pickles")
    (count,) = _INT.unpack_from(value, len(_JAVA_OUTER))
    at = len(_JAVA_OUTER) + _INT.size
    for member in range(count):
        at += len(_JAVA_NEXT_INNER if member else _JAVA_FIRST_INNER) + _INT.size
        (length,) = _INT.unpack_from(value, at - _INT.size)
        yield value[at : at + length]
        at += length


def _sized(data: bytes) -> bytes:
    return _INT.pack(len(data)) + data

"""Local files as Hadoop's input formats see them: their listing, their splits and their lines.

Programs can observe these partitions, which are not those of a DataFrame's scan.
"""

from __future__ import annotations

import importlib
import itertools
import os
import re
from collections.abc import Iterator, Sequence
from typing import IO, TYPE_CHECKING, Any, NamedTuple

from favilla import _rehearsal
from favilla._classic.py4j import also_java

if TYPE_CHECKING:
    from favilla._classic.context import SparkContext

# Hadoop's block size for local files.
_MAX_SPLIT_BYTES = 32 << 20
# A file's last split may be this much larger than the others.
_LAST_SPLIT_SLACK = 1.1
_READ_BYTES = 1 << 20
_URL = re.compile(r"(?!file:)[A-Za-z][\w+.-]*://")
_CODEC_MODULES = {".gz": "gzip", ".bz2": "bz2"}
# The engine's reader has these, and Python's library has not.
OTHER_CODECS = (".deflate", ".lz4", ".snappy", ".zst")


class Split(NamedTuple):
    path: str
    start: int
    end: int


def is_local(context: SparkContext, path: str) -> bool:
    """In a rehearsal nothing is, since only the engine samples files and redirects writes."""
    if _rehearsal.VARIABLE in os.environ:
        return False
    default = context._hadoop.get("fs.defaultFS") or ""
    return not _URL.match(path) and (path.startswith("file:") or not _URL.match(default))


def absolute(path: str) -> str:
    return os.path.abspath(re.sub("^file:(//(localhost)?)?", "", path))


def separate(paths: str) -> list[str]:
    """A comma separates paths, except in a pattern's braces."""
    return [path for path in re.split(r",(?![^{}]*\})", paths) if path]


def listed(context: SparkContext, patterns: Sequence[str]) -> list[Split]:
    """Each file whole, in the order of the patterns and then of the names."""
    recursive = context._hadoop.getBoolean(
        "mapreduce.input.fileinputformat.input.dir.recursive", False
    )
    system, files = context._file_system, []
    for pattern in patterns:
        matches = _visible(system.call("glob", pattern))
        if not matches:
            raise also_java(FileNotFoundError)(
                f"Input path does not exist: file:{absolute(pattern)}"
            )
        pending = [(match, True) for match in reversed(matches)]
        while pending:
            status, was_named = pending.pop()
            if not status["is_folder"]:
                files.append(Split(absolute(status["path"]), 0, status["bytes"]))
            elif was_named or recursive:
                members = _visible(system.call("list", status["path"]))
                pending += ((member, False) for member in reversed(members))
            else:
                raise also_java(IsADirectoryError)(f"Not a file: {status['path']}")
    return files


def _visible(statuses: list[dict[str, Any]] | None) -> list[dict[str, Any]]:
    shown = (s for s in statuses or () if not os.path.basename(s["path"]).startswith(("_", ".")))
    return sorted(shown, key=lambda status: status["path"])


def cut(files: Sequence[Split], min_count: int, multiple_of: int = 1) -> list[Split]:
    goal = sum(file.end for file in files) // max(min_count, 1)
    size = max(min(goal, _MAX_SPLIT_BYTES) // multiple_of, 1) * multiple_of
    splits = []
    for path, start, end in files:
        while not _codec(path) and (end - start) / size > _LAST_SPLIT_SLACK:
            splits.append(Split(path, start, start + size))
            start += size
        splits.append(Split(path, start, end))
    return splits


def packed(files: Sequence[Split], min_count: int) -> list[list[Split]]:
    """Whole files, in groups that close when they have their share of the bytes."""
    share = -(-sum(file.end for file in files) // max(min_count, 1))
    groups: list[list[Split]] = []
    room = 0
    for file in files:
        if room <= 0:
            groups.append([])
            room = max(share, 1)
        groups[-1].append(file)
        room -= file.end
    return groups


def opened(path: str, mode: str = "rb") -> IO[bytes]:
    """Compressed as the file's suffix says."""
    codec = _codec(path)
    file: IO[bytes] = (codec.open if codec else open)(path, mode)
    return file


def decompressed(path: str, content: bytes) -> bytes:
    if path.endswith(OTHER_CODECS):
        raise NotImplementedError(f"Reading {path} whole is unsupported: use textFile.")
    codec = _codec(path)
    return codec.decompress(content) if codec else content


def _codec(path: str) -> Any:
    module = _CODEC_MODULES.get(os.path.splitext(path)[1])
    return importlib.import_module(module) if module else None


def lines(split: Split, as_text: bool, delimiter: bytes | None) -> Iterator[Any]:
    return itertools.chain.from_iterable(
        _separated(chunk, as_text, delimiter) for chunk in _whole_lines(split, delimiter)
    )


def _separated(chunk: bytes, as_text: bool, delimiter: bytes | None) -> list[Any]:
    if delimiter is None:
        delimiter = b"\n"
        if b"\r" in chunk:
            chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    chunk = chunk.removesuffix(delimiter)
    text = chunk.decode(errors="replace")
    return text.split(delimiter.decode()) if as_text else text.encode().split(delimiter)


def _whole_lines(split: Split, delimiter: bytes | None) -> Iterator[bytes]:
    """Chunks of the lines that start after the split's first byte, and no later than its end."""
    ending = re.compile(re.escape(delimiter) if delimiter else rb"\r\n?|\n")
    overlap = len(delimiter or b"\r\n")

    def to_line_end(file: IO[bytes]) -> bytes:
        """Reads past the next ending that finishes after this position."""
        position = file.tell()
        back = min(position, overlap - 1) if delimiter else 0
        file.seek(position - back)
        data, searched = bytearray(), 0
        while more := file.read(1 << 12):
            data += more
            match = ending.search(data, searched)
            if match and match.end() < len(data):
                file.seek(position - back + match.end())
                return bytes(data[back : match.end()])
            searched = max(len(data) - overlap, 0)
        return bytes(data[back:])

    with opened(split.path) as file:
        if _codec(split.path):
            yield from _stream_lines(file, delimiter)
            return
        if split.start > 0:
            file.seek(split.start)
            to_line_end(file)
        while (position := file.tell()) <= split.end:
            chunk = file.read(min(_READ_BYTES, split.end - position)) + to_line_end(file)
            if not chunk:
                return
            yield _without_byte_order_mark(chunk) if position == 0 else chunk


def _stream_lines(file: IO[bytes], delimiter: bytes | None) -> Iterator[bytes]:
    """For a compressed file, in which seeking back would start over."""
    ending, held = delimiter or b"\n", _without_byte_order_mark(file.read(3))
    while more := file.read(_READ_BYTES):
        complete, found, held = (held + more).rpartition(ending)
        if found:
            yield complete + found
    if held:
        yield held


def _without_byte_order_mark(start: bytes) -> bytes:
    return start.removeprefix(b"\xef\xbb\xbf")


def records(file: IO[bytes], name: str, end: int, length: int) -> Iterator[bytes]:
    while file.tell() < end:
        record = file.read(length)
        if len(record) < length:
            raise ValueError(f"{name} does not hold whole records of {length} bytes")
        yield record

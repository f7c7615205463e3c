"""Writes an RDD to a local folder in Hadoop's layout: `part-00000` and so on, then `_SUCCESS`."""

from __future__ import annotations

import os
import shutil
import uuid
from collections.abc import Callable, Iterator
from typing import IO, TYPE_CHECKING, Any

from favilla._classic.errors import Unsupported
from favilla._classic.py4j import also_java
from favilla._rdd import files

if TYPE_CHECKING:
    from favilla._classic.context import SparkContext
    from favilla._rdd.rdd import RDD

_CODECS = {
    "GzipCodec": "gzip",
    "BZip2Codec": "bzip2",
    "DefaultCodec": "deflate",
    "DeflateCodec": "deflate",
    "Lz4Codec": "lz4",
    "SnappyCodec": "snappy",
    "ZStandardCodec": "zstd",
}
_SUFFIXES = {None: "", "gzip": ".gz", "bzip2": ".bz2"}


def codec_named(java_class: str | None) -> str | None:
    if not java_class:
        return None
    codec = _CODECS.get(java_class.removeprefix("org.apache.hadoop.io.compress."))
    if codec is None:
        raise Unsupported.jvm(f"The codec {java_class}", f"Use one of {', '.join(_CODECS)}.")
    return codec


def is_written_by_workers(context: SparkContext, path: str, codec: str | None) -> bool:
    return codec in _SUFFIXES and files.is_local(context, str(path))


def save(
    rdd: RDD, path: str, codec: str | None, write: Callable[[IO[bytes], Iterator[Any]], None]
) -> None:
    """Each attempt writes a file of its own in a hidden folder, which gets its name at the end."""
    folder, suffix = files.absolute(str(path)), _SUFFIXES[codec]
    if os.path.lexists(folder):
        raise also_java(FileExistsError)(f"Output directory file:{folder} already exists")
    parent, name = os.path.split(folder)
    staging = os.path.join(parent, f".{name}-{uuid.uuid4().hex}")
    attempts, finished = os.path.join(staging, "attempts"), os.path.join(staging, "finished")

    def write_partition(index: int, items: Iterator[Any]) -> list[tuple[str, str]]:
        attempt = os.path.join(attempts, uuid.uuid4().hex + suffix)
        with files.opened(attempt, "wb") as file:
            write(file, items)
        return [(attempt, f"part-{index:05}{suffix}")]

    os.makedirs(attempts)
    try:
        os.mkdir(finished)
        for attempt, part in rdd.mapPartitionsWithIndex(write_partition).collect():
            os.rename(attempt, os.path.join(finished, part))
        open(os.path.join(finished, "_SUCCESS"), "x").close()
        os.rename(finished, folder)
    finally:
        shutil.rmtree(staging, ignore_errors=True)

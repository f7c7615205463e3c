"""A worker's life: one task after another, until one fails or the engine lets go."""

import faulthandler
import gc
import json
import os
import pickle
import sys
import traceback
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from favilla._worker import calls, client, files, memory, task
from favilla._worker.frames import BATCH, DONE, FAILED, MEMORY, Channel
from favilla._worker.step import Step

_OWN_FOLDER = os.path.dirname(__file__)

# Rows are made by the batch and die young, so frequent collections would find nothing.
_COLLECTION_THRESHOLD = 100_000


def prepare() -> None:
    """Makes the libraries load what they load on first use, for all workers at once."""
    pa.array(pa.table({"a": pa.array([1]).cast(pa.int32())}).to_pandas()["a"])
    pd.DataFrame({"a": [1]}).iloc[:1].assign(b=1)
    gc.set_threshold(_COLLECTION_THRESHOLD)


def serve(channel: Channel) -> None:
    faulthandler.enable()
    np.random.seed()
    memory.apply_cap()
    while True:
        description, context = json.loads(channel.receive()[1])
        memory.reset_peak()
        inline = [step for step in description["steps"] if not step["stored"]]
        pickles = iter([channel.receive()[1] for _ in inline])
        batches = _Input(channel)
        try:
            tag, outcome = DONE, _run(description, context, pickles, batches, channel)
        except BaseException as error:
            memory.lift_cap()
            tag, outcome = FAILED, _describe(error).encode(errors="replace")
        channel.send(MEMORY, memory.peak().to_bytes(8, "little"))
        channel.send(tag, outcome)
        for _ in batches:
            pass
        if tag == FAILED:
            raise EOFError("A function that failed may have left this worker in any state.")


def _run(
    description: dict[str, Any],
    context: dict[str, int],
    pickles: Iterator[bytes],
    batches: Iterator[pa.RecordBatch],
    channel: Channel,
) -> bytes:
    if task.root is None:
        files.provide(description["files"])
    settings = client.Settings(description["settings"], description["batch_bytes"])
    client.begin_task(context, settings)
    steps: list[Step] = []
    types = [field.dataType for field in client.parse_schema(description["inputs"])]
    for step in description["steps"]:
        _check_version(step["version"])
        if step["stored"]:
            with open(task.broadcast_path(step["stored"]), "rb") as file:
                command = pickle.load(file)
        else:
            command = pickle.loads(next(pickles))
        given = [
            types[source] if source >= 0 else steps[~source].returns for source in step["args"]
        ]
        steps.append(Step(step, command, given, settings))
    for result in calls.run(steps, description["results"], batches):
        for batch in _split(result, settings.batch_bytes):
            stream = pa.BufferOutputStream()
            with pa.ipc.new_stream(stream, batch.schema) as writer:
                writer.write(batch)
            channel.send(BATCH, stream.getvalue())
    return client.end_task()


def _split(batch: pa.RecordBatch, limit: int) -> Iterator[pa.RecordBatch]:
    """Slices of at most `limit` bytes, unless they have one row. None if the batch is empty."""
    rows = batch.num_rows
    if rows > 1 and batch.get_total_buffer_size() > limit and batch.nbytes > limit:
        yield from _split(batch[: rows // 2], limit)
        yield from _split(batch[rows // 2 :], limit)
    elif rows:
        yield batch


class _Input:
    """The task's batches. Unlike a generator, this cannot be closed before its end."""

    def __init__(self, channel: Channel) -> None:
        self._channel: Channel | None = channel

    def __iter__(self) -> "_Input":
        return self

    def __next__(self) -> pa.RecordBatch:
        if self._channel:
            tag, stream = self._channel.receive(pa.allocate_buffer)
            if tag == BATCH:
                return pa.ipc.open_stream(stream).read_next_batch()
            self._channel = None
        raise StopIteration


def _check_version(driver: str) -> None:
    own = "{}.{}".format(*sys.version_info)
    if driver != own:
        raise RuntimeError(
            f"[PYTHON_VERSION_MISMATCH] The driver runs Python {driver}, but its workers run "
            f"{own} ({sys.executable}). Set PYSPARK_PYTHON to a Python {driver}."
        )


def _describe(error: BaseException) -> str:
    """The traceback without the worker's own frames."""
    described = traceback.TracebackException.from_exception(error)
    link: traceback.TracebackException | None = described
    while link:
        link.stack[:] = [f for f in link.stack if not f.filename.startswith(_OWN_FOLDER)]
        link = link.__cause__ or link.__context__
    text = "".join(described.format())
    if any(isinstance(cause, MemoryError) for cause in (error, error.__cause__, error.__context__)):
        return f"{text}The Python worker ran out of memory. {memory.advice()}.\n"
    return text

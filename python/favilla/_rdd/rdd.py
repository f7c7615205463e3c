"""`RDD` itself, with the methods that take its elements out to files and DataFrames."""

from __future__ import annotations

from typing import Any, NoReturn

from favilla._classic.errors import Unsupported, needs_hadoop
from favilla._rdd import saving, sequence_file
from favilla._rdd.pairs import Pairs
from favilla._rdd.partitions import as_line


class RDD(Pairs):
    """A distributed collection of Python objects, with the methods of PySpark's class."""

    __module__ = "pyspark.core.rdd"

    def barrier(self) -> RDDBarrier:
        return RDDBarrier(self)

    def toDF(self, schema: Any = None, sampleRatio: float | None = None) -> Any:
        return self.ctx._current_session().createDataFrame(self, schema, sampleRatio)

    def saveAsTextFile(self, path: str, compressionCodecClass: str | None = None) -> None:
        codec = saving.codec_named(compressionCodecClass)
        if saving.is_written_by_workers(self.ctx, path, codec):
            saving.save(self, path, codec, lambda file, items: file.writelines(map(as_line, items)))
        else:
            lines = self.map(lambda item: (as_line(item)[:-1].decode(errors="replace"),))
            lines.toDF("value string").write.text(str(path), compression=codec)

    def saveAsPickleFile(self, path: str, batchSize: int = 10) -> None:
        if not saving.is_written_by_workers(self.ctx, path, None):
            raise Unsupported(
                "RDD.saveAsPickleFile to a store, or in a rehearsal, is unsupported: "
                "use a mounted folder, or write a DataFrame."
            )
        size = batchSize if batchSize > 0 else 1024
        saving.save(self, path, None, lambda file, items: sequence_file.write(file, items, size))

    saveAsHadoopDataset = needs_hadoop("RDD.saveAsHadoopDataset")
    saveAsHadoopFile = needs_hadoop("RDD.saveAsHadoopFile")
    saveAsNewAPIHadoopDataset = needs_hadoop("RDD.saveAsNewAPIHadoopDataset")
    saveAsNewAPIHadoopFile = needs_hadoop("RDD.saveAsNewAPIHadoopFile")
    saveAsSequenceFile = needs_hadoop("RDD.saveAsSequenceFile")

    @property
    def _jrdd(self) -> NoReturn:
        raise Unsupported.jvm("RDD._jrdd", "Use the RDD's Python methods.")

    def _to_java_object_rdd(self) -> NoReturn:
        raise Unsupported.jvm("Handing an RDD to a JVM library", "Use a Python library in a UDF.")


class RDDBarrier:
    """Its tasks are ordinary ones. They cannot wait for each other: see `no_barrier_context`."""

    __module__ = "pyspark.core.rdd"

    def __init__(self, rdd: RDD) -> None:
        self.mapPartitions = rdd.mapPartitions
        self.mapPartitionsWithIndex = rdd.mapPartitionsWithIndex


def no_barrier_context() -> NoReturn:
    raise Unsupported("BarrierTaskContext is unsupported: Favilla does not start tasks together.")

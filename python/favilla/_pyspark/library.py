"""The client's plain-Python helpers that RDDs use: samplers and accumulators.

Each is imported when it is needed, because this module loads with `pyspark`, in workers too.
"""

from __future__ import annotations

import itertools
import pickle
import threading
from typing import Any

from pyspark import accumulators

_accumulator_ids = itertools.count()
_accumulator_lock = threading.Lock()


def sampler(with_replacement: bool, fraction: float, seed: int | None) -> Any:
    from pyspark.rddsampler import RDDSampler

    return RDDSampler(with_replacement, fraction, seed).func


def range_sampler(lower: float, upper: float, seed: int) -> Any:
    from pyspark.rddsampler import RDDRangeSampler

    return RDDRangeSampler(lower, upper, seed).func


def key_sampler(with_replacement: bool, fractions: dict[Any, float], seed: int | None) -> Any:
    from pyspark.rddsampler import RDDStratifiedSampler

    return RDDStratifiedSampler(with_replacement, fractions, seed).func


def new_accumulator(value: Any, param: Any) -> Any:
    if param is None:
        if not isinstance(value, int | float | complex):
            raise TypeError(f"No default accumulator param for type {type(value)}")
        zero = 0 if isinstance(value, int) else 0.0 if isinstance(value, float) else 0j
        param = accumulators.AddingAccumulatorParam(zero)
    return accumulators.Accumulator(next(_accumulator_ids), value, param)


def add_to_accumulators(task_updates: bytes) -> None:
    with _accumulator_lock:
        for key, update in pickle.loads(task_updates):
            if (accumulator := accumulators._accumulatorRegistry.get(key)) is not None:
                accumulator.add(update)

"""Measures and caps the memory of a worker. The driver may import this too."""

import contextlib
import ctypes
import mmap
import resource
import sys

SETTING = "spark.executor.pyspark.memory"

# The bytes that a worker may allocate, and what it had before it allocated any.
cap: int | None = None
initial = 0


def resident() -> int:
    """Where the system does not tell, this is the peak."""
    try:
        with open("/proc/self/statm", "rb", buffering=0) as file:
            return int(file.read(256).split()[1]) * mmap.PAGESIZE
    except OSError:
        return peak()


def peak() -> int:
    """The most that was resident since `reset_peak`, or else since the start."""
    if kib := _number("/proc/self/status", "VmHWM:"):
        return kib << 10
    return peak_of(resource.getrusage(resource.RUSAGE_SELF))


def peak_of(usage: resource.struct_rusage) -> int:
    return usage.ru_maxrss << (0 if sys.platform == "darwin" else 10)


def reset_peak() -> None:
    with contextlib.suppress(OSError), open("/proc/self/clear_refs", "wb", buffering=0) as file:
        file.write(b"5")


def trim() -> None:
    """Hands freed memory back to the system, which glibc seldom does by itself."""
    with contextlib.suppress(AttributeError):
        ctypes.CDLL(None).malloc_trim(0)


def apply_cap() -> None:
    """Spark caps the address space. Most of ours is libraries that all workers share."""
    global initial
    initial = resident()
    if cap and (kib := _number("/proc/self/status", "VmData:")):
        _limit_data((kib << 10) + cap)


def lift_cap() -> None:
    """Leaves a worker that has failed the room to say why."""
    if cap:
        _limit_data(None)


def _limit_data(size: int | None) -> None:
    hard = resource.getrlimit(resource.RLIMIT_DATA)[1]
    is_lower = size is not None and (hard == resource.RLIM_INFINITY or size < hard)
    resource.setrlimit(resource.RLIMIT_DATA, (size if size and is_lower else hard, hard))


def system_kills() -> int:
    """How many processes the system has killed for lack of memory."""
    return _number("/proc/vmstat", "oom_kill ")


def advice() -> str:
    """For a worker that ran out of memory. It ends without a full stop."""
    if not cap:
        return f"Run fewer tasks at once, or cap the workers with {SETTING}"
    return f"Each worker may allocate {mebibytes(cap)}, its task slot's share of {SETTING}"


def mebibytes(size: int) -> str:
    return f"{size / (1 << 20):.0f} MiB"


def _number(path: str, label: str) -> int:
    with contextlib.suppress(OSError), open(path, errors="replace") as lines:
        return next((int(line.split()[1]) for line in lines if line.startswith(label)), 0)
    return 0

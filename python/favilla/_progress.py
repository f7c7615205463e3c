"""A progress bar for long queries, drawn on a terminal's standard error."""

import shutil
import sys
from collections.abc import Iterable
from typing import Any

_ERASE_LINE = "\r\x1b[K"
_MAX_WIDTH = 50


class ProgressBar:
    """A Spark Connect progress handler. The server reports only on queries that run long."""

    def __init__(self) -> None:
        self._visible = False

    def __call__(
        self,
        stages: Iterable[Any] | None,
        inflight_tasks: int,
        operation_id: str | None,
        done: bool,
    ) -> None:
        stages = list(stages or [])
        total = sum(stage.num_tasks for stage in stages)
        if total and not done:
            finished = sum(stage.num_completed_tasks for stage in stages)
            self._draw(
                _bar(finished, total, f" {finished}/{total} tasks, {inflight_tasks} running")
            )
        elif self._visible:
            self._draw("")

    def _draw(self, line: str) -> None:
        print(_ERASE_LINE + line, end="", file=sys.stderr, flush=True)
        self._visible = bool(line)


def _bar(finished: int, total: int, label: str) -> str:
    width = max(0, min(_MAX_WIDTH, shutil.get_terminal_size().columns - len(label) - 3))
    return f"[{'=' * (width * min(finished, total) // total):<{width}}]{label}"

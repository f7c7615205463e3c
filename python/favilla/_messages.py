"""Prints the engine's notices, which a stock client has no place for.

The header of `crates/connect/src/mailbox.rs` says how they travel.
"""

import sys
from collections.abc import Iterable, Iterator
from typing import Any

_HEADER = "favilla-notice-bin"


def listen(client: Any) -> None:
    """Makes a `SparkConnectClient` ask for notices, and print each to standard error."""
    stub = client._stub
    if getattr(stub, "prints_notices", False):
        return
    send_analyze, send_execute = stub.AnalyzePlan, stub.ExecutePlan

    def analyze(request: Any, metadata: Iterable[Any] = (), **options: Any) -> Any:
        reply, call = send_analyze.with_call(request, metadata=_asking(metadata), **options)
        _show(text.decode() for key, text in call.initial_metadata() or () if key == _HEADER)
        return reply

    def execute(request: Any, metadata: Iterable[Any] = (), **options: Any) -> Iterator[Any]:
        return filter(_is_result, send_execute(request, metadata=_asking(metadata), **options))

    stub.AnalyzePlan, stub.ExecutePlan, stub.prints_notices = analyze, execute, True


def _asking(metadata: Iterable[Any]) -> list[Any]:
    return [*metadata, (_HEADER, b"1")]


def _is_result(response: Any) -> bool:
    observed = response.observed_metrics
    if observed and observed[0].name == _HEADER:
        _show(observed[0].keys)
        return False
    return True


def _show(texts: Iterable[str]) -> None:
    for text in texts:
        print(f"favilla: {text}", file=sys.stderr, flush=True)

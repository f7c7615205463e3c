"""Reads the functions and types that `favilla functions` prints."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

from scripts import servers


@dataclass(frozen=True)
class Function:
    name: str
    kind: str
    """`scalar`, `aggregate`, `window`, `generator` or `form`."""
    signatures: list[str]
    doc: str
    examples: str
    """Queries, each followed by `; -- ANSWER`."""


@dataclass(frozen=True)
class Registry:
    functions: list[Function]
    forms: list[Function]
    """Those with a syntax of their own, and table functions."""
    types: list[str]


def load(binary: Path | None = None) -> Registry:
    command = [str(binary or servers.favilla_binary()), "functions"]
    printed = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    functions, forms = ([Function(**each) for each in printed[k]] for k in ("functions", "forms"))
    return Registry(functions, forms, printed["types"])

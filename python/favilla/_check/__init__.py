"""`favilla check`: lists what a project uses and Favilla lacks, without running the project.

`files` reads the sources, `code` finds the uses in Python, and `engine` has them judged.
"""

import dataclasses
import io
import json
import sys

from favilla._check import engine, files
from favilla._check.findings import Finding

_LACKS, _UNREADABLE = 1, 2


def main(style: str, strictness: str, *paths: str) -> int:
    """Prints the report as `text` or `json`, and returns the exit code."""
    try:
        sources = files.find(paths)
    except OSError as error:
        print(f"favilla: cannot read {error.filename}: {error.strerror}", file=sys.stderr)
        return _UNREADABLE
    findings = engine.settle(use for source in sources for use in files.read(source))
    lacking = [finding for finding in findings if finding.lacks]
    unjudged = [finding for finding in findings if not finding.lacks]
    if style == "json":
        groups = {"unsupported": lacking, "unjudged": unjudged}
        report = {name: [_fields(finding) for finding in group] for name, group in groups.items()}
        print(json.dumps({"files": len(sources), **report}, indent=2))
    else:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        for label, group in (("unsupported", lacking), ("not judged", unjudged)):
            for finding in group:
                print(f"{finding.place}: {label}: {finding.message}")
        count = f"{len(sources)} file{'' if len(sources) == 1 else 's'}"
        print(f"{count}: {len(lacking)} unsupported, {len(unjudged)} not judged")
    return _LACKS if lacking or (unjudged and strictness == "strict") else 0


def _fields(finding: Finding) -> dict[str, object]:
    return {**dataclasses.asdict(finding.place), "kind": finding.kind, "message": finding.message}

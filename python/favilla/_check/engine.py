"""Puts questions to the engine, whose registries and parser know what it supports."""

import json
import os
import subprocess
from collections.abc import Iterable, Iterator
from typing import Any

from favilla._check.findings import Finding, Question, Use

_KINDS = {"statement": "sql", "expression": "sql", "function": "call"}


def settle(uses: Iterable[Use]) -> list[Finding]:
    findings: set[Finding] = set()
    questions: list[Question] = []
    for use in uses:
        if isinstance(use, Finding):
            findings.add(use)
        else:
            questions.append(use)
    asked = json.dumps([{each.kind: each.subject} for each in questions], ensure_ascii=False)
    command = [os.environ["FAVILLA_BINARY"], "judge"]
    answer = subprocess.check_output(command, input=asked.encode(errors="replace"))
    for question, remarks in zip(questions, json.loads(answer), strict=True):
        findings.update(_findings(question, remarks))
    return sorted(findings)


def _findings(question: Question, remarks: list[dict[str, Any]]) -> Iterator[Finding]:
    kind = _KINDS.get(question.kind, question.kind)
    if question.has_holes and kind == "setting":
        # A setting that takes any value is not worth a line.
        if remarks:
            message = f"The value of {question.subject[0]} is known only when the program runs."
            yield Finding(question.place, kind, message, lacks=False)
        return
    if question.has_holes and question.must_parse:
        message = "Part of the SQL is known only when the program runs."
        yield Finding(question.place, kind, message, lacks=False)
    for remark in remarks:
        if remark["lacks"] or (question.must_parse and not question.has_holes):
            place = question.place.down(min(remark["line"], question.extent))
            yield Finding(place, kind, remark["message"], remark["lacks"])

"""Reads what an exported program has printed."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, field

from rocefuzz.support.errors import SetupError

Fields = dict[str, str]

_VERSION = "1"
_LINE = re.compile(r"(device|call|post|completion|event|state|memory) (\S+)((?: \w+=\S+)*)")


@dataclass(frozen=True)
class Subject:
    """What a line speaks of. It is the same on every device."""

    kind: str
    #: An object, or for a post or a completion the id of its request.
    name: str
    #: Of a call, its place in the program; of an event, its type; of a state, its step.
    detail: str = ""


@dataclass(frozen=True)
class Fact:
    step: int
    fields: Fields


@dataclass
class Output:
    text: str
    device: Fields = field(default_factory=dict)
    steps: list[str] = field(default_factory=list)
    #: In the order of their lines.
    facts: dict[Subject, Fact] = field(default_factory=dict)
    #: "whole", "early", or else how the process ended.
    end: str = ""


def _add(output: Output, kind: str, name: str, fields: Fields, seen: Counter[Subject]) -> None:
    step = len(output.steps) - 1
    if kind in ("post", "completion"):
        subject = Subject(kind, fields.pop("id", ""))
        fields["queue"] = name
    elif kind == "call":
        subject = Subject(kind, name, f"{fields.pop('verb', '')} #{step}")
    elif kind == "event":
        subject = Subject(kind, name, fields.pop("type", ""))
    else:
        subject = Subject(kind, name, f"#{step}")
    seen[subject] += 1
    if kind == "event":
        step = output.facts[subject].step if subject in output.facts else step
        fields["times"] = str(seen[subject])
    elif seen[subject] > 1:
        subject = Subject(subject.kind, subject.name, f"{subject.detail} #{seen[subject]}")
    output.facts[subject] = Fact(step, fields)


def parse(text: str, failure: str = "") -> Output:
    """`failure` is how the process ended, if not well. Lines of other kinds are passed over."""
    output = Output(text, end=failure or "it did not print its last line")
    seen: Counter[Subject] = Counter()
    for line in text.splitlines():
        if line.startswith("step "):
            output.steps.append(line.removeprefix("step "))
        elif line in ("end whole", "end early") and not failure:
            output.end = line.removeprefix("end ")
        elif match := _LINE.fullmatch(line):
            fields = dict(word.split("=", 1) for word in match[3].split())
            if match[1] == "device":
                output.device = {"name": match[2], **fields}
            else:
                _add(output, match[1], match[2], fields, seen)
    if output.device and output.device.get("version") != _VERSION:
        raise SetupError("the program's output is of another version; export it again")
    return output

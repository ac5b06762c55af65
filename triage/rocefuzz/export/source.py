"""Puts the C file together."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass
from pathlib import Path
from typing import Mapping

from rocefuzz.corpus.inputs import Input
from rocefuzz.export import calllog, ctext
from rocefuzz.export.objects import Resource
from rocefuzz.export.requests import Request
from rocefuzz.export.translation import Translation
from rocefuzz.running.targets import Catalog

_SUPPORT = Path(__file__).with_name("support.c")
_MANUAL = """\
    cc program.c -o program -libverbs
    ./program [DEVICE [GID_INDEX]]

It makes the program's calls on one RoCE device, which talks only to itself, and prints their
results, the completions and a digest of each buffer. The calls are in main, at the end."""


@dataclass(frozen=True)
class Export:
    source: str
    #: What the file cannot do. It is whole if there is nothing.
    left_out: list[str]
    #: By their ids in the file.
    requests: Mapping[int, Request]
    #: By their names in the file.
    resources: Mapping[str, Resource]
    ipv6: bool


def _header(log: calllog.CallLog, left_out: list[str]) -> list[str]:
    lines = [f"{log.item.path.name}, as `rocefuzz export-c` writes it for {log.target}.", ""]
    lines += _MANUAL.splitlines()
    if left_out:
        lines += ["", "Left out:"]
    for what in left_out:
        lines += textwrap.wrap(f"- {what}", ctext.WIDTH - 6, subsequent_indent="  ")
    return ctext.comment(lines)


def from_log(log: calllog.CallLog) -> Export:
    body = Translation(log)
    objects = body.objects
    family = objects.families[0] if objects.families else "AF_INET"
    lines = [
        *_header(log, body.left_out),
        f"#define MAX_OBJECTS {max([1, *objects.counts.values()])}",
        "",
        _SUPPORT.read_text(),
        "/* The program */",
        "",
        "int main(int argc, char **argv)",
        "{",
        f"{ctext.INDENT}open_device(argc, argv, {family});",
        *body.lines,
        f"{ctext.INDENT}return close_device();",
        "}",
    ]
    resources = {str(resource): resource for resource in objects.all("qp", "cq", "srq", "pd", "mr")}
    return Export(
        "\n".join(lines) + "\n", body.left_out, body.requests, resources, family == "AF_INET6"
    )


def export(item: Input, catalog: Catalog) -> Export:
    """Raises UserError for an input that is no program, or that its target refuses."""
    return from_log(calllog.record(item, catalog))

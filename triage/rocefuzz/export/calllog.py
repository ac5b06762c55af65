"""Runs a program in its target, and reads the calls that it made (fuzzers/targets/call_log.c)."""

from __future__ import annotations

import json
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Mapping

from rocefuzz.corpus import inputs
from rocefuzz.corpus.inputs import Input
from rocefuzz.reports import title
from rocefuzz.running import replay
from rocefuzz.running.targets import Catalog, Target
from rocefuzz.support import programs
from rocefuzz.support.errors import SetupError, UserError

Entry = Mapping[str, Any]

_VERSION = 2
_USUAL_TARGET = "post_send"


@dataclass(frozen=True)
class CallLog:
    item: Input
    program: programs.Message
    target: Target
    entries: list[Entry]
    #: Why the run ended before the program did, or nothing.
    broken_off: str


def _target(item: Input, catalog: Catalog) -> Target:
    named = catalog.chosen or inputs.stored_target(item, catalog)
    if not named and not inputs.hinted_target(item.path, catalog):
        if _USUAL_TARGET in catalog.paths:
            return catalog.find(_USUAL_TARGET)
    return inputs.candidates(item, catalog)[0]


def _first_run(text: str, target: Target) -> list[Entry]:
    """libFuzzer may run an input twice, and a crash may cut the last line."""
    lines = text.split("\n")[:-1]
    if not lines or json.loads(lines[0]).get("version") != _VERSION:
        raise SetupError(f"{target.path} writes no log of calls that we can read; build it again")
    entries: list[Entry] = []
    for entry in map(json.loads, lines[1:]):
        if entry["kind"] == "phase" and entry["phase"] == "end":
            break
        entries.append(entry)
    return entries


def record(item: Input, catalog: Catalog) -> CallLog:
    """Raises UserError for an input that is no program, or that its target refuses."""
    target = _target(item, catalog)
    if not target.takes_programs:
        raise UserError(f"{item.path}: {target} takes raw bytes, and only a program has calls")
    program = inputs.program_of(item, catalog)
    if program is None:
        raise UserError(f"{item.path}: {inputs.why_no_program(item, catalog)}")
    if not item.data:
        raise UserError(f"{item.path}: the input is empty, so nothing runs")
    with tempfile.TemporaryDirectory(prefix="rocefuzz-") as folder:
        path = Path(folder, "calls")
        runner = replay.Runner(target, variables={"ROCEFUZZ_CALLS": str(path)}, leaks=False)
        outcome = runner.run(item.data)
        text = path.read_text() if path.exists() else ""
    if outcome.refused and not outcome.findings:
        raise UserError(f"{item.path}: {target} refuses it: {outcome.refused}")
    causes = [f"ends in the finding {title(report)}" for report in outcome.findings.values()]
    causes += [f"is cut short: {outcome.cut_short}"] if outcome.cut_short else []
    entries = _first_run(text, target)
    if causes and not any(entry.get("verb", "device_add") != "device_add" for entry in entries):
        raise UserError(f"{item.path}: before its first call, the run {causes[0]}")
    return CallLog(item, program, target, entries, causes[0] if causes else "")

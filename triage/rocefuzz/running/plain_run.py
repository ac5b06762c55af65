"""The run with no steps, and so with no faults. A workload that cannot do that tests nothing."""

from __future__ import annotations

import re
import tempfile
import textwrap
from pathlib import Path

from rocefuzz.running import symbolizer
from rocefuzz.running.replay import Outcome, Runner
from rocefuzz.running.targets import Target
from rocefuzz.support import console
from rocefuzz.support.errors import SetupError
from rocefuzz.support.programs import NO_STEPS

_LINES_SHOWN = 30
_REMEDY_FOR_A_SIDE = (
    "make both sides return 0 when nothing goes wrong. Each has one device, rxe0, with one port; "
    "the server is at RF_VERBS_SERVER_ADDRESS; and in this run rf_verbs_input gives no record. "
    "--profile gives another device"
)
_REMEDY_FOR_A_PROGRAM = (
    "make each command end with status 0 when nothing goes wrong. Each has one device, rxe0, with "
    "one port, RoCE v2 GIDs 0 and 1, and the interface eth0; the server's host is `server`, at "
    "192.0.2.2, and not 127.0.0.1; and the standard input is empty. --profile and --interface "
    "give another device"
)
_NOTE = re.compile(r"^(the .*):\n((?: +#.*\n)*)", re.MULTILINE)
_FRAME = re.compile(r"#\d+ \w+ +(?:in )?(.*?)(?: \(line \d+ of function\))?$", re.MULTILINE)
_FRAMES_SHOWN = 3

_outcomes: dict[Path, Outcome] = {}
_notes: dict[Path, str] = {}


def tell_notes(target: Target) -> None:
    """Lists what the programs leave to their exit in this run, which is no finding in any."""
    notes = dict.fromkeys(_NOTE.findall(symbolizer.shared().symbolize(_notes.get(target.path, ""))))
    if notes:
        console.note(f"{target}: note: these are left even without faults, and are no findings:")
    for what, stack in notes:
        frames = _FRAME.findall(stack)[:_FRAMES_SHOWN]
        console.note("\n      ".join([f"  {what}:", *frames]))


def check(target: Target, timeout: int) -> Outcome:
    """The run's outcome, which may hold findings. Raises SetupError if it tests nothing."""
    if not target.takes_programs:
        return Outcome()
    if target.path not in _outcomes:
        with tempfile.NamedTemporaryFile("r", prefix="rocefuzz-", errors="replace") as notes:
            variables = {"ROCEFUZZ_NOTES": notes.name}
            runner = Runner(target, timeout=timeout, variables=variables, leaks_after_each=False)
            _outcomes[target.path] = runner.run(NO_STEPS)
            _notes[target.path] = notes.read()
    outcome = _outcomes[target.path]
    cause = outcome.side_failed or outcome.cut_short
    if outcome.died or not cause:
        return outcome
    what = "fails" if outcome.side_failed else "is cut short"
    lines = [f"{target} {what} in a run without any fault, so it tests nothing: {cause}."]
    said = [line for line in outcome.log.splitlines() if not line.startswith("rocefuzz: ")]
    if output := "\n".join(filter(None, said[-_LINES_SHOWN:])):
        lines += ["Its output ends:", textwrap.indent(output, "  ")]
    if outcome.side_failed:
        lines.append(f"Remedy: {_REMEDY_FOR_A_PROGRAM if target.programs else _REMEDY_FOR_A_SIDE}.")
    raise SetupError("\n".join(lines))

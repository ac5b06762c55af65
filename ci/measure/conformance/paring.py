"""Cuts from a fuzzer's program what a real device cannot do, so that all the rest is exported."""

from __future__ import annotations

import re
from pathlib import Path

from rocefuzz.corpus import inputs
from rocefuzz.export import source
from rocefuzz.running.targets import Catalog
from rocefuzz.support import programs

_STEP = re.compile(r"step (\d+) ")
_SIMULATED = ("peer_", "link_", "cm_", "schedule", "preempt", "fail", "add_device", "remove_dev")


def _connect_to_node_b(pair: programs.Message) -> None:
    if pair.partner == pair.PEER:
        pair.partner = pair.NODE_B
    for end in ("a", "b"):
        if getattr(pair, end).attributes.pkey_index:
            getattr(pair, end).attributes.ClearField("pkey_index")


def _remove_simulated_parts(program: programs.Message) -> None:
    """Takes out, without a run, the peer, the faults and the order of work."""
    program.target = "post_send"
    program.setup.ClearField("paused")
    program.setup.ClearField("second_devices")
    _connect_to_node_b(program.setup.pair)
    for index, step in reversed(list(enumerate(program.steps))):
        step.ClearField("then_run")
        if step.HasField("create_pair"):
            _connect_to_node_b(step.create_pair)
        if (step.WhichOneof("action") or "").startswith(_SIMULATED):
            del program.steps[index]


def pared(path: Path, catalog: Catalog) -> str | None:
    """The text of what is left of a program, or None if no step is."""
    program = inputs.program_of(inputs.load_one(path, catalog), catalog)
    if program is None:
        return None
    _remove_simulated_parts(program)
    while program.steps:
        export = source.export(inputs.Input(path, program.SerializeToString()), catalog)
        if not export.left_out:
            return programs.to_text(program, {})
        # What is left out later may only follow from the first, so one step goes at a time.
        first = _STEP.match(export.left_out[0])
        del program.steps[int(first[1]) if first else -1]
    return None

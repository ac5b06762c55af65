"""Asking a program's target what it makes of it, for the commands that only convert."""

from __future__ import annotations

from dataclasses import dataclass, field

from rocefuzz.corpus import inputs
from rocefuzz.corpus.inputs import Input
from rocefuzz.running import replay
from rocefuzz.running.targets import Catalog, Target
from rocefuzz.support import programs
from rocefuzz.support.errors import SetupError

_PATIENCE_SECONDS = 2


@dataclass(frozen=True)
class Opinion:
    refused: str = ""
    cut_short: str = ""
    operations: programs.Operations = field(default_factory=dict)


def _judge(item: Input, catalog: Catalog) -> Target | None:
    if catalog.chosen:
        return catalog.chosen
    stored = inputs.stored_target(item, catalog)
    if stored:
        return catalog.find(stored) if stored in catalog.paths else None
    hint = inputs.hinted_target(item.path, catalog)
    targets = map(catalog.find, sorted(catalog.paths, key=lambda name: name != hint))
    return next((target for target in targets if target.takes_programs), None)


def opinion(item: Input, catalog: Catalog) -> Opinion:
    """The limits live in the targets, so we ask one. Where none can run, there is no opinion."""
    try:
        target = _judge(item, catalog)
        if target is None:
            return Opinion()
        outcome = replay.Runner(target, timeout=_PATIENCE_SECONDS, leaks=False).run(item.data)
    except SetupError:
        return Opinion()
    return Opinion(outcome.refused, outcome.cut_short, target.operations)

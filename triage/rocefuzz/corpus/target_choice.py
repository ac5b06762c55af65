"""Choosing the target that suits an input, by trying each that it may be for."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Sequence

from rocefuzz.corpus import inputs
from rocefuzz.corpus.inputs import Input
from rocefuzz.running.processes import Deadline
from rocefuzz.running.replay import TIMEOUT_SECONDS, Outcome, Runner
from rocefuzz.running.targets import Catalog, Target


@dataclass(frozen=True)
class Verdict:
    """An input's outcome on the target that suits it best."""

    item: Input
    target: Target
    outcome: Outcome


def _rank(verdict: Verdict, catalog: Catalog, alone: bool) -> int:
    """Orders the tries of one input: a finding, then a real run, then a refusal.

    A target for raw bytes takes anything, which says nothing of a file that was not meant for it.
    """
    if verdict.outcome.findings:
        return 3
    meant = alone or verdict.item.is_hex or verdict.target.takes_programs
    if not meant and inputs.hinted_target(verdict.item.path, catalog) != verdict.target.name:
        return 0
    return 1 if verdict.outcome.refused else 2


def judge(
    items: Sequence[Input], catalog: Catalog, deadline: Deadline, timeout: int = TIMEOUT_SECONDS
) -> list[Verdict]:
    """Runs each input on its candidate targets in turn, until one of them has a finding."""
    untried = [inputs.candidates(item, catalog) for item in items]
    alone = [len(targets) == 1 for targets in untried]
    best: dict[int, tuple[int, Verdict]] = {}
    while target := next((targets[0] for targets in untried if targets), None):
        due = [index for index, targets in enumerate(untried) if targets and targets[0] is target]
        outcomes = Runner(target, deadline, timeout).run_each([items[index].data for index in due])
        for index, outcome in zip(due, list(outcomes)):
            verdict = Verdict(items[index], target, outcome)
            rank = _rank(verdict, catalog, alone[index])
            if index not in best or rank > best[index][0]:
                best[index] = rank, verdict
            untried[index] = [] if outcome.findings else untried[index][1:]
    return [best[index][1] for index in range(len(items))]


def refusal(verdict: Verdict, catalog: Catalog) -> str:
    """Why the input was refused, in the best words that we or the target have."""
    if verdict.target.takes_programs and inputs.program_of(verdict.item, catalog) is None:
        if len(verdict.item.data) <= verdict.target.max_len:
            return inputs.why_no_program(verdict.item, catalog)
    return f"{verdict.target} refuses it: {verdict.outcome.refused}"


def why_untested(verdict: Verdict, catalog: Catalog) -> str:
    """For a run with no finding: why that says nothing of its input, or else nothing."""
    if verdict.outcome.refused:
        return refusal(verdict, catalog)
    if verdict.outcome.cut_short:
        return f"the run was cut short: {verdict.outcome.cut_short}"
    return "the input is empty, so nothing runs" * (
        verdict.target.is_ours and not verdict.item.data
    )

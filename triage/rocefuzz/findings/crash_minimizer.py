"""Shrinking a crash input without leaving its bucket."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Sequence

from rocefuzz.corpus.delta_debugging import Shrinker
from rocefuzz.reports import Report, bucket_id
from rocefuzz.running.processes import Stopped
from rocefuzz.running.replay import Runner
from rocefuzz.support.console import counted
from rocefuzz.support.programs import FORMAT_VERSION, Schema


@dataclass(frozen=True)
class Minimized:
    data: bytes
    #: False if time ran out, or the user interrupted, while it could still shrink.
    finished: bool


def _labelled(data: bytes, target_name: str, schema: Schema) -> bytes:
    """The program with its version and target set, so that it replays with no flag."""
    program = schema.parse(data)
    if program is None:
        return data
    program.version = program.version or FORMAT_VERSION
    program.target = target_name
    labelled: bytes = program.SerializeToString()
    return labelled


def minimize(data: bytes, report: Report, runner: Runner, schema: Schema | None) -> Minimized:
    """The smallest input found that gives `report`'s bucket. Raw bytes have no `schema`."""
    bucket = bucket_id(report)
    runner = replace(runner, leaks="leak" in report.kind)
    labelled = _labelled(data, runner.target.name, schema) if schema else data

    def first_in_bucket(batch: Sequence[bytes]) -> int | None:
        for index, outcome in enumerate(runner.run_each(batch)):
            if bucket in outcome.findings:
                return index
        return None

    def first_in_bucket_alone(batch: Sequence[bytes]) -> int | None:
        return next((i for i, one in enumerate(batch) if first_in_bucket([one]) == 0), None)

    # A target that keeps state between inputs can blame a candidate for what came before it. Then
    # the result does not stand alone, and we start again with a process for each candidate.
    for test in (first_in_bucket, first_in_bucket_alone):
        shrinker = Shrinker(data, schema)
        try:
            if labelled != data and test([labelled]) == 0:
                shrinker.best = labelled
            if first_in_bucket([shrinker.run(test)]) == 0:
                return Minimized(shrinker.best, finished=True)
        except (Stopped, KeyboardInterrupt):
            return Minimized(shrinker.best, finished=False)
    return Minimized(data, finished=True)


def size_in_words(data: bytes, schema: Schema | None) -> str:
    program = schema.parse(data) if schema else None
    size = counted(len(data), "byte")
    return size if program is None else f"{counted(len(program.steps), 'step')} ({size})"

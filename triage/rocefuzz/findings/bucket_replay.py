"""Work on stored buckets that needs their target: minimizing, and noticing a fix."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from pathlib import Path
from typing import Mapping

from rocefuzz.findings import crash_minimizer, story
from rocefuzz.findings.store import Origin, Record, State, Store
from rocefuzz.running import plain_run
from rocefuzz.running.processes import Deadline, Stopped
from rocefuzz.running.replay import Outcome, Runner
from rocefuzz.running.targets import Catalog, Target, describe
from rocefuzz.support import console, programs
from rocefuzz.support.console import counted
from rocefuzz.support.errors import UserError
from rocefuzz.support.layout import is_executable

_TRIES_FOR_A_FLAKY_INPUT = 3
# Each costs a whole timeout.
_MAX_MUTED_HANGS = 3
_LAST_STORY_SECONDS = 5


def like_original(name: str, origin: Origin, catalog: Catalog) -> Target | None:
    """Today's build of the target that hit a bucket, with its sanitizer, plugins and device."""
    plugins = catalog.plugins or tuple(map(Path, origin.plugins))
    if len(plugins) < len(origin.plugins) or not all(plugin.is_file() for plugin in plugins):
        return None
    chosen = catalog.chosen.path if catalog.chosen and catalog.chosen.name == name else None
    current = catalog.paths.get(name) if catalog.build.named_by_user or origin.built_in else None
    for path in filter(None, (chosen, current, Path(origin.path))):
        if is_executable(path):
            same = (plugins, origin.device) == (catalog.plugins, catalog.device)
            target = (
                catalog.find(str(path))
                if same
                else describe(path, plugins, catalog.excuses, origin.device)
            )
            if target.sanitizer == origin.sanitizer:
                return target
    return None


def keep(store: Store, runner: Runner, outcome: Outcome, data: bytes | None) -> list[Record]:
    """Stores an outcome's findings. Returns the buckets that are new, or back again."""
    added = [
        store.add(report, outcome.log_of(bucket), runner.target, data, runner.timeout)
        for bucket, report in outcome.findings.items()
    ]
    fresh = [record for record, news in added if news]
    for record in fresh if runner.target.sides else ():
        store.keep_story(record, story.from_log(outcome.log_of(record.id), record.report))
        # A hang takes long to see again, so that waits until its input is minimized.
        if data is not None and record.report.kind != "timeout":
            illustrate(store, record, runner, data)
    return fresh


def illustrate(store: Store, record: Record, runner: Runner, data: bytes) -> None:
    """Stores the trace of this input's run and, for code on libibverbs, its story."""
    if runner.deadline.passed():
        runner = replace(runner, deadline=Deadline(_LAST_STORY_SECONDS))
    with contextlib.suppress(Stopped):
        if runner.target.is_ours and (told := story.tell(runner, data, record.id)):
            store.keep_story(record, told)


def _on_its_device(runner: Runner, record: Record, name: str) -> Runner:
    """An input means what it did only on the device that it was found on."""
    if name not in record.origins:
        return runner
    return replace(runner, target=replace(runner.target, device=record.origins[name].device))


def replay_bucket(store: Store, record: Record, name: str, runner: Runner) -> list[Outcome]:
    """Replays a bucket's inputs for the target `name`. Whatever they hit now is stored as seen."""
    runner = _on_its_device(runner, record, name)
    batch = [path.read_bytes() for path in store.inputs(record, name)]
    outcomes: list[Outcome] = []
    hangs = 0
    for data, outcome in zip(batch, runner.run_each(batch)):
        outcomes.append(outcome)
        others = {id: report for id, report in outcome.findings.items() if id != record.id}
        keep(store, runner, replace(outcome, findings=others), data)
        if record.id in outcome.findings:
            store.still_there(record)
        if any(report.kind == "timeout" for report in outcome.findings.values()):
            hangs += 1
            if hangs == _MAX_MUTED_HANGS or not store.muted().issuperset(outcome.findings):
                break
    if left := len(batch) - len(outcomes):
        console.note(f"{record.id} still hangs; {counted(left, 'more input')} not replayed")
    return outcomes


def recheck(store: Store, record: Record, runners: Mapping[str, Runner | None]) -> str:
    """Replays a bucket's inputs on the targets that found them, by name, and notes a fix.

    It is fixed only if every input passes. One that has no target proves nothing. Nor does one that
    is refused or cut short: the result then says why, unless the bucket is known to be fixed.
    """
    outcomes: list[Outcome] = []
    unproven = record.flaky
    for name, runner in runners.items():
        if runner is None:
            unproven = unproven or bool(store.inputs(record, name))
            continue
        outcomes += replay_bucket(store, record, name, runner)
        if any(outcome.side_failed for outcome in outcomes):
            plain_run.check(runner.target, runner.timeout)
    if outcomes and all(outcome.passed for outcome in outcomes) and not unproven:
        store.mark_fixed(record)
    if record.state is State.FIXED or any(outcome.findings for outcome in outcomes):
        return ""
    reasons = [f"is refused: {outcome.refused}" for outcome in outcomes if outcome.refused]
    reasons += [f"is cut short: {outcome.cut_short}" for outcome in outcomes if outcome.cut_short]
    return f"bucket {record.id} may still stand, for its input {reasons[0]}" if reasons else ""


def minimize_bucket(store: Store, record: Record, runner: Runner, catalog: Catalog) -> str:
    """Stores the smallest input that it can make in the runner's time. Returns a note on it."""
    runner = _on_its_device(runner, record, runner.target.name)
    target = runner.target
    paths = store.inputs(record, target.name)
    # Different inputs first; then the same again, if there are too few.
    for path in (paths * _TRIES_FOR_A_FLAKY_INPUT)[: max(len(paths), _TRIES_FOR_A_FLAKY_INPUT)]:
        if record.id in runner.run(data := path.read_bytes()).findings:
            break
    else:
        store.update(record, flaky=True)
        return "no input brings it back on its own"
    try:
        schema = catalog.schema if target.takes_programs else None
    except UserError:
        schema = None
    result = crash_minimizer.minimize(data, record.report, runner, schema)
    program = schema.parse(result.data) if schema else None
    text = programs.to_text(program, target.operations) if program is not None else ""
    store.keep_minimized(record, target, result.data, text, result.finished)
    illustrate(store, record, runner, result.data)
    return f"minimized to {crash_minimizer.size_in_words(result.data, schema)}"

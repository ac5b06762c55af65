"""What a campaign runs before its clock starts.

That is each target's run without faults, the inputs of the stored buckets, and the user's corpus.
So none of these uses up the time for the search, and none is left out for want of time.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass, field
from pathlib import Path
from typing import Callable, Sequence, TypeVar

from rocefuzz.campaign.fuzzed_target import FuzzedTarget, whole_files
from rocefuzz.campaign.fuzzer import Scratch
from rocefuzz.corpus import corpora
from rocefuzz.corpus.corpora import Corpora
from rocefuzz.corpus.inputs import Input
from rocefuzz.corpus.target_choice import Verdict
from rocefuzz.findings import bucket_replay, migration
from rocefuzz.findings.store import Record, State, Store
from rocefuzz.reports import title
from rocefuzz.running import plain_run
from rocefuzz.running.processes import Deadline, in_groups, in_parallel
from rocefuzz.running.replay import Runner
from rocefuzz.running.targets import Catalog, Target
from rocefuzz.support import console, files
from rocefuzz.support.programs import NO_STEPS

_INPUTS_A_TASK = 256

T = TypeVar("T")


@dataclass
class Preflight:
    fuzzed_targets: Sequence[FuzzedTarget]
    store: Store
    catalog: Catalog
    timeout: int
    jobs: int
    _deadline: Deadline = field(default_factory=Deadline)

    def __post_init__(self) -> None:
        self._by_name = {fuzzed.target.name: fuzzed for fuzzed in self.fuzzed_targets}

    def _target(self, name: str) -> Target | None:
        return self._by_name[name].target if name in self._by_name else None

    def _runner(self, target: Target) -> Runner:
        return Runner(target, self._deadline, self.timeout)

    def _do(self, what: str, tasks: Sequence[Callable[[], T]]) -> list[T]:
        """Also tells of each bucket that comes or changes its state meanwhile."""
        before = {id: record.state for id, record in self.store.records.items()}
        done = in_parallel(lambda task: task(), tasks, self.jobs, self._deadline)
        results = list(console.metered(what, done, len(tasks)))
        for id, record in self.store.records.items():
            if record.state is not before.get(id):
                console.note(f"{record.state.value}: bucket {id}: {title(record.report)}")
        return results

    def _run_plainly(self, target: Target) -> None:
        outcome = plain_run.check(target, self.timeout)
        plain_run.tell_notes(target)
        bucket_replay.keep(self.store, self._runner(target), outcome, NO_STEPS)

    def _replay(self, target: Target, items: Sequence[Input]) -> list[Verdict]:
        runner, verdicts = self._runner(target), []
        for item, outcome in zip(items, runner.run_each([item.data for item in items])):
            bucket_replay.keep(self.store, runner, outcome, item.data)
            verdicts.append(Verdict(item, target, outcome))
        return verdicts

    def _recover(self, fuzzed: FuzzedTarget) -> None:
        for path in self.store.unrecorded_inputs(fuzzed.target.name):
            self._replay(fuzzed.target, [Input(path, path.read_bytes())])
        for scratch in map(Scratch, sorted(fuzzed.work.glob("process-*"))):
            fuzzed.adopt(whole_files(scratch.found))
            self._replay(
                fuzzed.target, [Input(scratch.root, one) for one in scratch.crash_inputs()]
            )
            scratch.remove()

    def _runner_for(self, record: Record, name: str) -> Runner | None:
        target = self._target(name)
        return self._runner(target) if target else None

    def recover(self) -> None:
        """Takes over what a killed campaign had found, and the inputs of damaged buckets."""
        self._do(
            "Recovering",
            [functools.partial(self._recover, fuzzed) for fuzzed in self.fuzzed_targets],
        )

    def _recheck(self, record: Record) -> str:
        if self._by_name.keys().isdisjoint(record.origins):
            return ""
        runners: dict[str, Runner | None] = {}
        for name, origin in list(record.origins.items()):
            target = self._target(name)
            if target and (
                target.sanitizer != origin.sanitizer or len(target.plugins) < len(origin.plugins)
            ):
                # What fails on this build is a finding, but only the original can show a fix.
                bucket_replay.replay_bucket(self.store, record, name, self._runner(target))
                target = None
            target = target or bucket_replay.like_original(name, origin, self.catalog)
            runners[name] = self._runner(target) if target else None
        return bucket_replay.recheck(self.store, record, runners)

    def recheck(self) -> list[str]:
        """Replays the buckets. Returns a line for each that may stand, but cannot be replayed."""
        muted, records = self.store.muted(), list(self.store.records.values())
        # What has just been found needs no second look.
        records = [r for r in records if r.id not in self.store.seen or r.state is not State.NEW]
        tasks = [functools.partial(self._recheck, record) for record in records]
        doubts = zip(records, self._do("Replaying buckets", tasks))
        return [doubt for record, doubt in doubts if doubt and record.id not in muted]

    def _added_by_hand(self) -> Corpora:
        """The files in the campaign's own corpus that no fuzzer put there.

        libFuzzer would take a text program or an archive for the bytes of one input.
        """
        folder, targets = self.store.root / "corpus", [
            fuzzed.target for fuzzed in self.fuzzed_targets
        ]

        def is_grown(path: Path) -> bool:
            return path.parent.parent == folder and files.is_digest(path.name)

        added = corpora.read([folder], targets, self.catalog, is_grown)
        added.require_well_formed()
        added.listing.tell()
        return added

    def _seed_with(self, given: Corpora, need_one: bool) -> None:
        tasks = [
            functools.partial(self._replay, self._by_name[name].target, group)
            for name, items in given.inputs.items()
            for group in in_groups(items, _INPUTS_A_TASK)
        ]
        verdicts = [one for some in self._do("Running the corpus", tasks) for one in some]
        corpora.tell_refused(verdicts, self.catalog, need_one)
        for one in verdicts:
            fuzzed, item = self._by_name[one.target.name], one.item
            passes = not one.outcome.died and not one.outcome.refused
            if passes and not fuzzed.has(item.path, item.data):
                fuzzed.add_seed(item.data)

    def prepare(self, given: Corpora, shipped: bool) -> None:
        """Seeds the targets with our own corpus if `shipped`, and the user's inputs that pass.

        Raises SetupError for a workload that fails by itself.
        """
        migration.migrate(self.store, self._runner_for)
        plain = [
            functools.partial(self._run_plainly, fuzzed.target) for fuzzed in self.fuzzed_targets
        ]
        self._do("Running without faults", plain)
        self._seed_with(given, need_one=True)
        self._seed_with(self._added_by_hand(), need_one=False)
        for fuzzed in self.fuzzed_targets:
            fuzzed.tidy()
            for item in corpora.shipped(fuzzed.target, self.catalog) if shipped else ():
                fuzzed.add_seed(item.data)
            fuzzed.rescan()

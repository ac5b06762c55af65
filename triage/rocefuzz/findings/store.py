"""A campaign's folder, which remembers its corpus and its buckets.

    campaign.json           marks the folder, and holds the version of this layout
    corpus/TARGET/          inputs that reach something new
    buckets/ID/             bucket.json, report.txt, trace.txt, inputs/, minimized, minimized.txtpb
    targets/                those that were made of --server and --client
    mutes.txt
    history.jsonl           coverage over time, which report.html plots
    work/                   what running fuzzers have not handed over yet
"""

from __future__ import annotations

import contextlib
import enum
import json
import shutil
import threading
import time
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Iterator, Mapping, Sequence

from rocefuzz.corpus import discovery
from rocefuzz.findings.mutes import Mutes
from rocefuzz.findings.story import Story
from rocefuzz.reports import Bucket, Member, Report, Status, bucket_id, group, limits, title
from rocefuzz.reports.buckets import tell_titles_apart
from rocefuzz.reports.places import fuller_bucket
from rocefuzz.running.excuses import Excuses
from rocefuzz.running.replay import TIMEOUT_SECONDS
from rocefuzz.running.targets import Target
from rocefuzz.support import console, files
from rocefuzz.support.devices import Device
from rocefuzz.support.errors import UserError
from rocefuzz.support.layout import TARGET_PREFIX, Build

VERSION = 2
MARKER, RECORD, TRACE = discovery.CAMPAIGN_MARKER, discovery.BUCKET_RECORD, discovery.BUCKET_TRACE
#: Later inputs of a bucket are only counted.
MAX_INPUTS_A_TARGET = 100


class State(str, enum.Enum):
    NEW = "new"
    KNOWN = "known"
    FIXED = "fixed"
    BACK_AGAIN = "back again"


def _is_built_in(binary: Path) -> bool:
    return binary.parent.resolve() == Build.at(None).bin.resolve()


@dataclass(frozen=True)
class Origin:
    """How a target was set up when it hit a bucket."""

    path: str
    sanitizer: str
    commit: str
    plugins: list[str]
    #: Whether it was one of the command's own targets, for which another build's may stand in.
    built_in: bool
    profile: str = ""
    interface: str = ""

    @property
    def device(self) -> Device:
        return Device(self.profile, self.interface)

    @staticmethod
    def of(target: Target) -> Origin:
        plugins = list(map(str, target.plugins))
        built_in = _is_built_in(target.path)
        device = target.device.chosen()
        return Origin(
            str(target.path), target.sanitizer, target.commit, plugins, built_in, **device
        )


@dataclass
class Record:
    """All that is known of one bucket."""

    id: str
    report: Report
    first_seen: str
    last_seen: str = ""
    state: State = State.NEW
    hits: int = 0
    #: By target name, the first finder first.
    origins: dict[str, Origin] = field(default_factory=dict)
    #: The target that the file `minimized` is for, and whether it can shrink no further.
    minimized_for: str = ""
    minimized_fully: bool = False
    #: Set if its input did not reproduce it. That such an input passes proves no fix.
    flaky: bool = False
    #: For a timeout: the limit in seconds under which it was found.
    timeout: int = TIMEOUT_SECONDS
    #: The ids that it had under version 1 of the scheme.
    former_ids: list[str] = field(default_factory=list)
    #: The excused findings that its input has to get past, as --allow takes them.
    behind: list[str] = field(default_factory=list)

    def to_json(self) -> bytes:
        fields = {"version": VERSION, "title": title(self.report), **asdict(self)}
        return json.dumps(fields, indent=1).encode() + b"\n"

    @staticmethod
    def from_json(fields: dict[str, Any]) -> Record:
        known = {name: fields[name] for name in Record.__dataclass_fields__ if name in fields}
        known["report"] = Report.from_dict(fields["report"])
        known["state"] = State(fields["state"])
        known["origins"] = {name: Origin(**origin) for name, origin in fields["origins"].items()}
        return Record(**known)


def _read_versioned(path: Path) -> dict[str, Any]:
    fields: dict[str, Any] = json.loads(path.read_bytes())
    if fields["version"] > VERSION:
        raise UserError(f"{path} was written by a newer rocefuzz (version {fields['version']})")
    return fields


def _target_of(crash_input: Path) -> str:
    return crash_input.name.removeprefix(TARGET_PREFIX).rpartition("-")[0]


def _now() -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())


def timeout_for(report: Report, timeout: int) -> int:
    """The limit that it takes to see a fault again which was found under `timeout`."""
    return timeout if report.kind == "timeout" or timeout > TIMEOUT_SECONDS else TIMEOUT_SECONDS


def repro_command(
    path: Path, origin: Origin, stored_target: str, timeout: int, behind: Sequence[str] = ()
) -> str:
    """The command that replays `path`, with no flag that it can do without."""
    binary = Path(origin.path)
    name = binary.name.removeprefix(TARGET_PREFIX)
    flags: list[object] = []
    if not _is_built_in(binary) and (binary.exists() or not origin.built_in):
        flags += ["--target", binary if "/" in files.shown(binary) else f"./{binary.name}"]
    elif name != stored_target:
        flags += ["--target", name]
    for plugin in origin.plugins:
        flags += ["--plugin", Path(plugin)]
    flags += origin.device.flags()
    if timeout != TIMEOUT_SECONDS:
        flags += ["--timeout", timeout]
    for word in behind:
        flags += ["--allow", word]
    return console.command_line("repro", path, *flags)


class Store:
    """Any thread may call it. Changing it takes `writing`."""

    def __init__(self, root: Path, mutes: Path | None = None) -> None:
        if root.exists() and not root.is_dir():
            raise UserError(f"--out {root}: not a folder")
        self.root = root
        self.records: dict[str, Record] = {}
        #: The buckets that were hit, or still reproduced, since we opened the folder.
        self.seen: set[str] = set()
        self._mutes = mutes or root / "mutes.txt"
        self._excuses = Excuses()
        self._lock = threading.RLock()
        self._unsaved: set[str] = set()
        self._input_counts: dict[tuple[str, str], int] = {}
        self.mutes()

    def exists(self) -> bool:
        return (self.root / MARKER).is_file()

    def mutes(self) -> Mutes:
        return Mutes(self._mutes)

    def moved(self) -> dict[str, str]:
        """Today's id for each that a bucket had under version 1 of the scheme."""
        return {
            old: record.id for record in list(self.records.values()) for old in record.former_ids
        }

    def _reports(self) -> dict[str, Report]:
        return {record.id: record.report for record in list(self.records.values())}

    def muted(self) -> set[str]:
        """The ids of its buckets that are muted, or allowed."""
        return self.mutes().among(self._reports(), self.moved()) | self.allowed()

    def share_excuses(self, excuses: Excuses) -> None:
        """Has the targets pass over its muted buckets, and counts what is allowed as muted."""

        def muted_now() -> set[str]:
            try:
                return self.mutes().ids() | self.muted()
            except UserError:  # The user is editing the file. The summary reads it again.
                return set()

        self._excuses, excuses.muted = excuses, muted_now

    def allowed(self) -> set[str]:
        return {id for id, one in self._reports().items() if self._excuses.allowance_for(id, one)}

    def corpus(self, target: Target) -> Path:
        return self.root / "corpus" / target.name

    def work(self) -> Path:
        return self.root / "work"

    def target_work(self, target_name: str) -> Path:
        return self.work() / "targets" / target_name

    def folder(self, record: Record) -> Path:
        return self.root / "buckets" / record.id

    def files(self) -> Iterator[Path]:
        """What it has stored, and the targets and plugins on which its buckets are replayed."""
        yield from (self.root / MARKER, self._mutes, self.root / "history.jsonl")
        yield from (*self.root.glob("buckets/**/*"), *self.root.glob("corpus/**/*"))
        for origin in (one for record in self.records.values() for one in record.origins.values()):
            yield from map(Path, (origin.path, *origin.plugins))

    def unrecorded_inputs(self, target_name: str) -> list[Path]:
        """A target's crash inputs whose bucket's record is damaged or gone."""
        kept = self.root.glob(f"buckets/*/inputs/{TARGET_PREFIX}*")
        return [
            path
            for path in sorted(kept)
            if path.parents[1].name not in self.records and _target_of(path) == target_name
        ]

    def load(self) -> None:
        """Reads the buckets. One that is damaged is left out, with a note."""
        for path in [self.root / MARKER, *sorted(self.root.glob(f"buckets/*/{RECORD}"))]:
            try:
                fields = _read_versioned(path)
                if path.name == RECORD:
                    self.records[path.parent.name] = Record.from_json(
                        {**fields, "id": path.parent.name}
                    )
            except (ValueError, KeyError, TypeError, AttributeError) as error:
                console.note(f"{path} is damaged, and is passed over: {error}")

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """Creates the folder if need be, and loads it. Raises Busy if it is in use."""
        self.root.mkdir(parents=True, exist_ok=True)
        if not self.exists() and self.work().exists():
            raise UserError(
                f"{self.work()} is not ours, and would be overwritten; use another --out"
            )
        with files.locked(self.root):
            if not self.exists():
                files.write_atomically(self.root / MARKER, b'{"version": %d}\n' % VERSION)
            self.load()
            try:
                yield
                self.mutes().migrate(self._reports(), self.moved())
            finally:
                self.flush()

    def begin_run(self) -> None:
        """What was news in the last run is known in this one."""
        for record in self.records.values():
            if record.state in (State.NEW, State.BACK_AGAIN):
                self.update(record, state=State.KNOWN)

    def update(self, record: Record, **changes: Any) -> None:
        with self._lock:
            for name, value in changes.items():
                setattr(record, name, value)
            files.write_atomically(self.folder(record) / RECORD, record.to_json())
            self._unsaved.discard(record.id)

    def flush(self) -> None:
        """Saves the counts of hits, which alone are not saved at once."""
        with self._lock:
            for bucket in list(self._unsaved):
                self.update(self.records[bucket])

    def still_there(self, record: Record) -> bool:
        """Notes that a bucket has been seen. Returns True if it was thought to be fixed."""
        with self._lock:
            self.seen.add(record.id)
            if record.state is not State.FIXED:
                return False
            self.update(record, state=State.BACK_AGAIN, minimized_fully=False)
            return True

    def mark_fixed(self, record: Record) -> None:
        with self._lock:
            if record.id not in self.seen:
                self.update(record, state=State.FIXED)

    def add(
        self,
        report: Report,
        log: str,
        target: Target | None = None,
        data: bytes | None = None,
        timeout: int = TIMEOUT_SECONDS,
    ) -> tuple[Record, bool]:
        """Counts a finding and keeps its input. Says whether the bucket is new or back again."""
        with self._lock:
            bucket = bucket_id(report)
            if bucket not in self.records:
                bucket = fuller_bucket(report, self._reports()) or bucket
            record = self.records.get(bucket) or Record(bucket, replace(report, copies=1), _now())
            first = bucket not in self.records
            if first:
                record.timeout = timeout_for(report, timeout)
                text = log.encode(errors="replace")
                files.write_atomically(self.folder(record) / "report.txt", text)
            first_of_target = target is not None and target.name not in record.origins
            if target and self._admit(record, target.name, Origin.of(target)) and data is not None:
                self._keep_input(record, target.name, data)
            record.hits += report.copies
            record.last_seen = _now()
            self._unsaved.add(bucket)
            self.records[bucket] = record
            if first or first_of_target:
                self.update(record)
            return record, self.still_there(record) or first

    def move(self, record: Record, report: Report, log: str) -> None:
        """Gives a bucket the id of `report`, and merges it with one that has that id already."""
        old, bucket = self.folder(record), bucket_id(report)
        successor = self.records.get(bucket)
        if successor is None:
            files.write_atomically(old / "report.txt", log.encode(errors="replace"))
            fields = {"report": replace(report, copies=1), "former_ids": [record.id]}
            self.update(record, flaky=False, **fields)
            old.rename(old.with_name(bucket))
            self.records[bucket] = self.records.pop(record.id)
            self.update(record, id=bucket)
            return
        for name, origin in record.origins.items():
            successor.origins.setdefault(name, origin)
            for path in self.inputs(record, name):
                copy = f"{TARGET_PREFIX}{name}-{files.digest(path.read_bytes())}"
                files.write_atomically(self.folder(successor) / "inputs" / copy, path.read_bytes())
        self.update(
            successor,
            hits=successor.hits + record.hits,
            first_seen=min(successor.first_seen, record.first_seen),
            last_seen=max(successor.last_seen, record.last_seen),
            former_ids=[*successor.former_ids, record.id],
        )
        del self.records[record.id]
        shutil.rmtree(old)

    def absorb(self, other: Store, origins: Mapping[str, Origin]) -> None:
        """Moves the buckets of another campaign here. `origins` stand in for its targets."""
        for theirs in other.records.values():
            log = (other.folder(theirs) / "report.txt").read_text(errors="replace")
            record = self.records.get(theirs.id)
            if record is None:
                record = self.records[theirs.id] = replace(
                    theirs, hits=0, origins={}, minimized_for="", minimized_fully=False
                )
                files.write_atomically(self.folder(record) / "report.txt", log.encode())
            for name in theirs.origins:
                if self._admit(record, name, origins[name]):
                    for path in other.inputs(theirs, name):
                        self._keep_input(record, name, path.read_bytes())
            self.still_there(record)
            if theirs.minimized_for and not record.minimized_fully:
                told = (other.folder(theirs) / name for name in ("report.txt", TRACE))
                for path in [*other.folder(theirs).glob("minimized*"), *filter(Path.exists, told)]:
                    files.write_atomically(self.folder(record) / path.name, path.read_bytes())
                record.minimized_for, record.flaky = theirs.minimized_for, False
                record.minimized_fully, record.behind = theirs.minimized_fully, theirs.behind
            last_seen = max(record.last_seen, theirs.last_seen)
            self.update(record, hits=record.hits + theirs.hits, last_seen=last_seen)
            (other.folder(theirs) / RECORD).unlink()

    def _admit(self, record: Record, name: str, origin: Origin) -> bool:
        """Whether the bucket takes inputs from there. Those of one target are for one device."""
        if record.origins.setdefault(name, origin).device == origin.device:
            return True
        if record.state is State.FIXED:
            record.origins[name] = origin
            for path in self.inputs(record, name):
                path.unlink()
            record.minimized_for = "" if record.minimized_for == name else record.minimized_for
            self._input_counts.pop((record.id, name), None)
        return record.state is State.FIXED

    def _keep_input(self, record: Record, target_name: str, data: bytes) -> None:
        key = record.id, target_name
        # Counted for each run, so that a bucket that comes back gets inputs that show it.
        if key not in self._input_counts:
            stale = record.state is State.FIXED
            self._input_counts[key] = 0 if stale else len(self.inputs(record, target_name))
        path = self.folder(record) / "inputs" / f"{TARGET_PREFIX}{target_name}-{files.digest(data)}"
        if self._input_counts[key] < MAX_INPUTS_A_TARGET and not path.exists():
            files.write_atomically(path, data)
            self._input_counts[key] += 1

    def inputs(self, record: Record, target_name: str) -> list[Path]:
        """A bucket's inputs for one target: the minimized one, then the others by size."""
        kept = self.folder(record).glob(f"inputs/{TARGET_PREFIX}*")
        own = [path for path in kept if _target_of(path) == target_name]
        minimized = self.folder(record) / "minimized"
        first = [minimized] if record.minimized_for == target_name and minimized.is_file() else []
        return first + sorted(own, key=lambda path: (path.stat().st_size, path.name))

    def best_input(self, record: Record) -> tuple[str, Path] | None:
        """The input to show a user, with its target's name."""
        for name in sorted(record.origins, key=lambda name: name != record.minimized_for):
            if paths := self.inputs(record, name):
                return name, paths[0]
        return None

    def keep_minimized(
        self, record: Record, target: Target, data: bytes, text: str, fully: bool
    ) -> None:
        files.write_atomically(self.folder(record) / "minimized", data)
        if text:
            files.write_atomically(self.folder(record) / "minimized.txtpb", text.encode())
        self.update(record, minimized_for=target.name, minimized_fully=fully, flaky=False)

    def keep_story(self, record: Record, story: Story) -> None:
        for name, text in (("report.txt", story.text), (TRACE, story.trace)):
            if text:
                files.write_atomically(self.folder(record) / name, text.encode(errors="replace"))
        report = replace(record.report, text=story.text[: limits.EXCERPT] or record.report.text)
        self.update(record, report=report, behind=list(story.behind))

    def _member(self, record: Record) -> Member:
        member = Member(replace(record.report, copies=record.hits), "")
        name, path = self.best_input(record) or ("", self.folder(record) / "report.txt")
        member.path = files.shown(path)
        if name:
            text = self.folder(record) / "minimized.txtpb"
            labelled = path.name == "minimized" and text.is_file()
            member.program = text.read_text(errors="replace") if labelled else ""
            stored = name if f'target: "{name}"' in member.program else ""
            member.target = name
            member.reproduce = repro_command(
                path, record.origins[name], stored, record.timeout, record.behind
            )
            trace = self.folder(record) / TRACE
            member.trace = trace.read_text(errors="replace") if trace.is_file() else ""
            member.status = Status.FLAKY if record.flaky else Status.REPRODUCES
            if record.state is State.FIXED:
                member.status = Status.NO_LONGER_REPRODUCES
        return member

    def buckets(self) -> list[Bucket]:
        """The buckets as the renderers take them: those that need attention first."""
        muted, allowed = self.muted(), self.allowed()
        buckets = []
        for record in list(self.records.values()):
            bucket = group([self._member(record)])[0]
            bucket.id, bucket.state, bucket.muted = (
                record.id,
                record.state.value,
                record.id in muted,
            )
            bucket.allowed = record.id in allowed
            buckets.append(bucket)
        tell_titles_apart(buckets)
        return sorted(
            buckets, key=lambda b: (b.state == State.FIXED, b.muted, b.severity.rank, b.title)
        )

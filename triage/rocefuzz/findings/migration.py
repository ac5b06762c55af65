"""Moves the buckets that version 1 of the ids named to today's ids.

A log shows all that its id rests on. The id of an input's fault also rests on the target, so such a
bucket moves when its inputs are next replayed. Until then, and while they pass, it keeps its id.
"""

from __future__ import annotations

from typing import Callable, Iterable, Optional

from rocefuzz.findings.mutes import is_of_version_1
from rocefuzz.findings.store import Record, Store
from rocefuzz.reports import Report, bucket_id, first_id, read_text
from rocefuzz.reports.identity import is_a_hang, signature
from rocefuzz.reports.places import source_line
from rocefuzz.running.replay import Runner
from rocefuzz.support import console

#: What replays a bucket's inputs for the target of that name; None if there is no such build.
Runners = Callable[[Record, str], Optional[Runner]]


def _reread(store: Store, record: Record) -> tuple[Report, str]:
    """The stored log shows more than version 1 kept of it, such as the buffer."""
    path = store.folder(record) / "report.txt"
    log = path.read_text(errors="replace") if path.is_file() else record.report.text
    same = (report for report in read_text(log) if first_id(report) == record.id)
    return next(same, record.report), log


def _may_be_the_same(old: Report, new: Report) -> bool:
    if is_a_hang(old) or is_a_hang(new):
        return is_a_hang(old) and is_a_hang(new)
    was, now = signature(old), signature(new)
    agree = was.place == now.place or not (was.place and now.place)
    return agree and (was.anywhere == now.anywhere or first_id(old) == first_id(new))


def _replayed(store: Store, record: Record, runners: Runners) -> Iterable[tuple[Report, str]]:
    for name in record.origins:
        runner = runners(record, name)
        batch = [path.read_bytes() for path in store.inputs(record, name)]
        for outcome in runner.run_each(batch) if runner else ():
            yield from ((report, outcome.log) for report in outcome.findings.values())


def _successor(store: Store, record: Record, runners: Runners) -> tuple[Report, str] | None:
    """Today's report of the bucket's own bug. Version 1 may have put others in it too."""
    old, log = _reread(store, record)
    if not any(store.inputs(record, name) for name in record.origins):
        return old, log
    found: dict[str, tuple[Report, str]] = {}
    for report, log in _replayed(store, record, runners):
        if _may_be_the_same(old, report):
            if is_a_hang(old) or source_line(report) == source_line(old):
                return report, log
            found.setdefault(bucket_id(report), (report, log))
    # The lines have moved since, which leaves no doubt only if the inputs show one bug.
    return next(iter(found.values())) if len(found) == 1 else None


def migrate(store: Store, runners: Runners) -> None:
    """Gives each old bucket its new id, where that can be known."""
    for record in [record for record in store.records.values() if is_of_version_1(record.id)]:
        if successor := _successor(store, record, runners):
            console.note(f"bucket {record.id} is now {bucket_id(successor[0])}")
            store.move(record, *successor)

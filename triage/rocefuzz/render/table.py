"""The table for terminals."""

from __future__ import annotations

import io
import os
import shutil
import sys
from collections import Counter

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ..reports import Bucket, Severity, Status, Triage
from ..support.console import safe
from .text import printable, remarks, summary

_STYLES = {Severity.HIGH: "bold red", Severity.MEDIUM: "yellow", Severity.LOW: "cyan"}
_PATHS_SHOWN = 3
_NEVER_WRAP = 4096
_NARROWEST = 60


def render_table(triage: Triage, width: int | None = None, color: bool = False) -> str:
    """The buckets, then the files in none. Lines wrap only if a `width` is given."""
    output = io.StringIO()
    console = Console(
        file=output,
        width=max(width or _NEVER_WRAP, _NARROWEST),
        force_terminal=color,
        color_system="standard" if color else None,
    )
    if triage.buckets:
        console.print(_table(triage.buckets))
        console.print()
    lines = [line.rstrip() for line in output.getvalue().splitlines()]
    lines += [printable(f"{note.path}: {note.reason}") for note in triage.notes]
    return "\n".join([*lines, summary(triage), ""])


def print_buckets(triage: Triage) -> None:
    """Writes the table to standard output, and below it the command that reproduces each bucket."""
    terminal = sys.stdout.isatty()
    width = shutil.get_terminal_size().columns if terminal else None
    color = terminal and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    sys.stdout.write(render_table(triage, width=width, color=color))
    # Outside the table, so that no command is wrapped and each can be pasted as it is.
    examples = [(bucket.id, bucket.example) for bucket in triage.buckets if bucket.state != "fixed"]
    commands = [f"  {m.reproduce}  # {id}" for id, m in examples if m and m.reproduce]
    if commands:
        print(safe("\n".join(["", "To reproduce:", *commands])))


def _table(buckets: list[Bucket]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    table.add_column("Bucket", no_wrap=True)
    table.add_column("Severity", no_wrap=True)
    table.add_column("Reports", no_wrap=True, justify="right")
    table.add_column("Fault", overflow="fold")
    for bucket in buckets:
        severity = Text(bucket.severity.value, _STYLES[bucket.severity])
        table.add_row(Text(printable(bucket.id)), severity, f"{bucket.count:,}", _fault(bucket))
    return table


def _fault(bucket: Bucket) -> Text:
    cell = Text()
    cell.append(printable(bucket.title), "dim" if bucket.muted else "bold")
    if notes := remarks(bucket):
        cell.append(printable(f" ({', '.join(notes)})"))
    if len(bucket.frames) > 1:
        cell.append("\n  " + printable(" < ".join(bucket.frames)))
    for line in _paths(bucket):
        cell.append("\n  " + printable(line), "dim")
    return cell


def _paths(bucket: Bucket) -> list[str]:
    plain = (Status.LOGGED, Status.REPRODUCES)
    paths = Counter(
        member.path if member.status in plain else f"{member.path} ({member.status.value})"
        for member in bucket.members
    )
    lines = list(paths)[:_PATHS_SHOWN]
    if len(paths) > len(lines):
        lines.append(f"and {len(paths) - len(lines):,} more")
    return lines

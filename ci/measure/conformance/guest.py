"""Runs binaries on Linux's rxe, many in one boot of the guest."""

from __future__ import annotations

import contextlib
import os
import tempfile
from pathlib import Path
from typing import Sequence

from measure import project
from rocefuzz.running.processes import Child, Deadline
from rocefuzz.support import console, files
from rocefuzz.support.errors import SetupError

_BATCH = 125
_STALL_SECONDS = 180
_MOST_SECONDS = "7200"  # For a guest that outlives us.

# The port gets the engine's MTU. At idle priority, a program that waits never runs before the
# driver's work is done, however slow the emulation is. The marker names a program that takes the
# guest down.
_SCRIPT = """
ip link set veth0 mtu 9000 && ip link set veth1 mtu 9000 || exit
for result in $(cat batch); do
    echo "$result" >running
    timeout -s KILL 60 chrt --idle 0 "./${result%%.*}" rxe0 >/tmp/out 2>&1
    echo "status $?" >>/tmp/out
    cp /tmp/out partial && mv partial "$result"
done
rm running
"""


def _watch(guest: Child, marker: Path) -> str:
    """Returns what the guest's script printed, once it has ended or has stalled."""
    output, seen, stalled = b"", b"", Deadline(_STALL_SECONDS)
    while (chunk := guest.read()) is not None and not stalled.passed():
        output += chunk
        with contextlib.suppress(FileNotFoundError):
            if (running := marker.read_bytes()) != seen:
                seen, stalled = running, Deadline(_STALL_SECONDS)
    return output.decode(errors="replace")


def _boot(folder: Path, results: Sequence[Path]) -> None:
    marker, log = folder / "running", folder / "console"
    marker.unlink(missing_ok=True)
    (folder / "batch").write_text("".join(f"{path.name}\n" for path in results))
    env = dict(os.environ, SHARE=str(folder), TIMEOUT=_MOST_SECONDS, CONSOLE=str(log), TAP="")
    with tempfile.TemporaryDirectory(prefix="rocefuzz-") as scratch:
        with Child([str(project.BOOT_RXE), _SCRIPT], dict(env, TMPDIR=scratch)) as guest:
            output = _watch(guest, marker)
    if results[0].exists():
        return  # If the guest died later, an earlier program may be to blame: the next boot tells.
    if not marker.exists():
        raise SetupError(f"the guest failed:\n{output}")
    kept = log.replace(results[0].with_suffix(".console"))
    files.write_atomically(results[0], f"the guest died; see {kept}\n".encode())


def run(folder: Path, results: Sequence[Path]) -> None:
    """Makes each file NAME.SUFFIX that is missing: the output of NAME, and then its status."""
    if not all(path.exists() for path in results):
        project.run(project.BOOT_RXE, "--fetch", failure="cannot fetch the guest's kernel")
    while due := [path for path in results if not path.exists()]:
        console.note(f"Linux's rxe: {len(due):,} to run")
        _boot(folder, due[:_BATCH])

"""Runs binaries on Linux's rxe, many in one boot of the guest."""

from __future__ import annotations

import os
import subprocess
from pathlib import Path
from typing import Sequence

from rocefuzz import console
from rocefuzz.errors import SetupError

_BOOT = Path(__file__).resolve().parents[1] / "boot-rxe.sh"
_BATCH = 125
_BOOT_SECONDS = 120
_SECONDS_A_PROGRAM = 5
_KILLED = "guest died"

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


def _boot(folder: Path, results: Sequence[Path]) -> None:
    marker = folder / "running"
    marker.unlink(missing_ok=True)
    (folder / "batch").write_text("".join(f"{path.name}\n" for path in results))
    seconds = _BOOT_SECONDS + _SECONDS_A_PROGRAM * len(results)
    env = dict(os.environ, SHARE=str(folder), TIMEOUT=str(seconds), CONSOLE=str(folder / "console"))
    env.pop("TAP", None)
    done = subprocess.run([str(_BOOT), _SCRIPT], env=env, capture_output=True, text=True)
    if marker.exists():
        last = folder / marker.read_text().strip()
        if last == results[0]:  # Only then is no earlier program to blame.
            last.write_text(f"status {_KILLED}\n")
    elif done.returncode:
        raise SetupError(f"the guest failed:\n{done.stdout}{done.stderr}")


def run(folder: Path, results: Sequence[Path]) -> None:
    """Makes each file NAME.SUFFIX that is missing: the output of NAME, and then its status."""
    while due := [path for path in results if not path.exists()]:
        console.note(f"Linux's rxe: {len(due):,} to run")
        _boot(folder, due[:_BATCH])

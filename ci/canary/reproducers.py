"""The smallest known input that shows each canary. No corpus holds them."""

from __future__ import annotations

import subprocess
from pathlib import Path
from typing import Sequence

from canary.hunt import LAUNCHER, Hunt, passes_without_canary, rocefuzz
from canary.patches import PATCHES, Canary
from rocefuzz.corpus import inputs
from rocefuzz.running.targets import Catalog
from rocefuzz.support.errors import FOUND, NOTHING_FOUND
from rocefuzz.support.layout import Build

_FOLDER = PATCHES / "reproducers"
_MINIMIZE_SECONDS = 120


def find(canary: Canary) -> tuple[Path, str] | None:
    """A canary's reproducer and its target: the file is TARGET/NAME.txtpb, or NAME.hex."""
    return next(((path, path.parent.name) for path in _FOLDER.glob(f"*/{canary.name}.*")), None)


def save(hunt: Hunt, crash: Path, target: str) -> None:
    """Minimizes a crash input, and puts it in place of the canary's reproducer."""
    text = Catalog(Build(hunt.build)).find(target).takes_programs
    new = _FOLDER / target / (hunt.canary.name + (".txtpb" if text else inputs.HEX_SUFFIX))
    old = find(hunt.canary)
    rocefuzz(hunt, "minimize", crash, "--target", target, "--time", _MINIMIZE_SECONDS, "-o", new)
    if old and old[0] != new:
        old[0].unlink()


def _verdict(hunt: Hunt) -> str | None:
    found = find(hunt.canary)
    if found is None:
        return "it has no reproducer"
    path, target = found
    command = [str(LAUNCHER), "repro", f"--build={hunt.build}", f"--target={target}", str(path)]
    if subprocess.run(command, capture_output=True).returncode != FOUND:
        return "its reproducer does not show it"
    return None if passes_without_canary(path, target) else "its reproducer fails without it too"


def replay(hunts: Sequence[Hunt]) -> int:
    """Checks that each reproducer fails with its canary, and only then. Returns the exit status."""
    wrong = {hunt.canary.name: why for hunt in hunts if (why := _verdict(hunt))}
    for name, why in wrong.items():
        print(f"{name}: {why}")
    print(f"{len(hunts) - len(wrong)} of {len(hunts)} reproduce")
    return FOUND if wrong else NOTHING_FOUND

"""The smallest known input that shows each canary. No corpus holds them."""

from __future__ import annotations

from pathlib import Path
from typing import Sequence

from measure.canaries.campaign import Campaign
from measure.canaries.patches import PATCHES, Canary
from measure.project import repro_status
from rocefuzz.corpus import inputs
from rocefuzz.running.targets import Catalog
from rocefuzz.support.errors import FOUND, NOTHING_FOUND

_FOLDER = PATCHES / "reproducers"
_MINIMIZE_SECONDS = 120


def find(canary: Canary) -> tuple[Path, str] | None:
    """A canary's reproducer and its target: the file is TARGET/NAME.txtpb, or NAME.hex."""
    return next(((path, path.parent.name) for path in _FOLDER.glob(f"*/{canary.name}.*")), None)


def save(campaign: Campaign, crash: Path, target: str) -> None:
    """Minimizes a crash input, and puts it in place of the canary's reproducer."""
    text = Catalog(campaign.build).find(target).takes_programs
    new = _FOLDER / target / (campaign.canary.name + (".txtpb" if text else inputs.HEX_SUFFIX))
    old = find(campaign.canary)
    campaign.rocefuzz("minimize", crash, "--target", target, "--time", _MINIMIZE_SECONDS, "-o", new)
    if old and old[0] != new:
        old[0].unlink()


def _fault(campaign: Campaign) -> str | None:
    found = find(campaign.canary)
    if found is None:
        return "it has no reproducer"
    if repro_status(*found, campaign.build) != FOUND:
        return "its reproducer does not show it"
    return None if repro_status(*found) == NOTHING_FOUND else "its reproducer fails without it too"


def replay(campaigns: Sequence[Campaign]) -> int:
    """Checks that each reproducer fails with its canary, and only then. Returns the exit status."""
    wrong = [f"{one.canary.name}: {why}" for one in campaigns if (why := _fault(one))]
    print(*wrong, f"{len(campaigns) - len(wrong)} of {len(campaigns)} reproduce", sep="\n")
    return FOUND if wrong else NOTHING_FOUND

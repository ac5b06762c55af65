"""Reading users' corpora, which may have a folder for each target."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Callable, Collection, Mapping, Sequence

from rocefuzz.corpus import discovery, inputs, target_choice
from rocefuzz.corpus.discovery import Listing, Part, Source
from rocefuzz.corpus.inputs import Input
from rocefuzz.corpus.target_choice import Verdict
from rocefuzz.running.targets import Catalog, Target
from rocefuzz.support import console
from rocefuzz.support.errors import SetupError, UserError
from rocefuzz.support.layout import TARGET_PREFIX

_SHIPPED = ("seeds", "grown", "regressions")


@dataclass
class Corpora:
    listing: Listing
    #: Each target's inputs, by its name.
    inputs: dict[str, list[Input]] = field(default_factory=dict)
    #: The files that are too big, or hold text with a mistake. Each message starts with the path.
    malformed: dict[Source, str] = field(default_factory=dict)

    def require_well_formed(self) -> None:
        if self.malformed:
            raise UserError("\n".join(self.malformed.values()))


def _folder_of_target(source: Source, known: Collection[str]) -> tuple[Path, str] | None:
    """The folder TARGET/ or corpus/TARGET/ that holds a file, with the target's name."""
    if source.target:
        return next(p for p in source.path.parents if p.name == source.target), source.target
    folders = source.path.parts[len(source.root.parts) : -1]
    depth = 2 if folders[:1] == ("corpus",) else 1
    name = "".join(folders[depth - 1 : depth]).removeprefix(TARGET_PREFIX)
    return (source.root.joinpath(*folders[:depth]), name) if name in known else None


def _owners(
    found: Sequence[Source], targets: Sequence[Target], catalog: Catalog
) -> Mapping[Source, tuple[Path, str]]:
    """The files that are for one target alone, with its folder and its name.

    A folder that merely has a target's name does not count. It must be a campaign's, or stand
    beside one for a target that is wanted, or have nothing but such folders beside it.
    """
    wanted = {target.name for target in targets}
    known = {*wanted, *catalog.paths}
    homes = {source: _folder_of_target(source, known) for source in found}
    mixed = {source.root for source, home in homes.items() if not home}
    mixed -= {source.root for source, home in homes.items() if home and home[1] in wanted}
    return {s: home for s, home in homes.items() if home and (s.target or s.root not in mixed)}


def read(
    paths: Sequence[Path],
    targets: Sequence[Target],
    catalog: Catalog,
    is_known: Callable[[Path], bool] | None = None,
) -> Corpora:
    """Sorts the files among the targets. Raises UserError if one cannot be read at all."""
    any_foreign = not all(target.is_ours for target in targets)
    listing = discovery.find(paths, [Part.CORPUS], runs_archives=any_foreign, is_known=is_known)
    corpora = Corpora(listing, {target.name: [] for target in targets})
    listing.require_all()
    owners, foreign = _owners(listing.sources, targets, catalog), []
    for source in listing.sources:
        if source.is_named_archive():
            if source.is_archive:
                continue  # It is the corpus itself.
            raise UserError(f"{source.path}: it has an archive's name, but is none")
        folder, owner = owners.get(source, (source.path, ""))
        takers = [target for target in targets if owner in ("", target.name)]
        if not takers:
            foreign.append((folder, f"the corpus of {TARGET_PREFIX}{owner}"))
            continue
        try:
            data = source.read()
            for target in (one for one in takers if not (source.is_archive and one.is_ours)):
                item = inputs.from_bytes(source.path, data, catalog, target)
                corpora.inputs[target.name].append(item)
        except UserError as error:
            if isinstance(error, SetupError) or isinstance(error.__cause__, OSError):
                raise
            corpora.malformed[source] = str(error)
    listing.leave_out(foreign)
    return corpora


def tell_refused(verdicts: Sequence[Verdict], catalog: Catalog, need_one: bool = True) -> None:
    """Lists the files that no target has run.

    Raises SetupError if one of them needs another set-up, or with `need_one` if no file has run.
    """
    ran = {one.item.path for one in verdicts if one.outcome.findings or not one.outcome.refused}
    refused = {one.item.path: one for one in verdicts if one.item.path not in ran}
    for path, verdict in refused.items():
        console.note(f"{path}: left out: {target_choice.refusal(verdict, catalog)}")
    if stuck := [one for one in refused.values() if one.outcome.needs_other_setup]:
        first = f"{stuck[0].item.path}: {target_choice.refusal(stuck[0], catalog)}"
        raise SetupError(f"{console.counted(len(stuck), 'input')} cannot run here. {first}")
    if need_one and refused and not ran:
        raise SetupError("none of the files is an input for the target")


def shipped(target: Target, catalog: Catalog) -> list[Input]:
    """The inputs that we ship for a target."""
    corpora = read(catalog.build.corpus(target.name, *_SHIPPED), [target], catalog)
    corpora.require_well_formed()
    return corpora.inputs[target.name]

"""Reading the files that users name as inputs, and telling which target each is for."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Iterable, Iterator, Sequence, TypeVar

from rocefuzz.corpus import discovery
from rocefuzz.corpus.discovery import LeftOut, Listing, Part, Source
from rocefuzz.running.targets import Catalog, Target
from rocefuzz.support import console, files, programs
from rocefuzz.support.errors import SetupError, UserError
from rocefuzz.support.layout import TARGET_PREFIX

TEXT_SUFFIXES = (".txtpb", ".textproto", ".textpb", ".pbtxt")
HEX_SUFFIX = ".hex"
_COMMENT = re.compile(r"#.*")
_PROGRAM_START = re.compile(r"\s*(version|target|setup|steps)\s*[:{<]")
_NAME_IN_A_BUCKET = re.compile(rf"{TARGET_PREFIX}(.+)-[0-9a-f]{{40}}")

T = TypeVar("T")


@dataclass(frozen=True)
class Input:
    """One input, as the bytes that a target reads."""

    path: Path
    data: bytes
    #: Whether the file spelled out raw bytes in hex.
    is_hex: bool = False


def is_spelled_out(path: Path, text: str) -> bool:
    """Whether a text file is an input, by its name or by how it starts."""
    if path.suffix.lower() in (*TEXT_SUFFIXES, HEX_SUFFIX):
        return True
    return bool(_PROGRAM_START.match(_COMMENT.sub("", text)))


def from_text(path: Path, text: str, catalog: Catalog) -> Input:
    """The input that `text` spells out, as a program or in hex."""
    suffix = path.suffix.lower()
    for_raw_target = catalog.chosen is not None and not catalog.chosen.takes_programs
    if suffix == HEX_SUFFIX or (for_raw_target and suffix not in TEXT_SUFFIXES):
        return Input(path, programs.parse_hex(text, str(path)), is_hex=True)
    return Input(path, catalog.schema.parse_text(text, str(path)).SerializeToString())


def from_bytes(path: Path, data: bytes, catalog: Catalog, target: Target | None = None) -> Input:
    """The input in a binary or text file. A UserError names the line of a mistake in text."""
    target, text = target or catalog.chosen, programs.decode_text(data)
    if text is None or not is_spelled_out(path, text):
        return Input(path, data)
    if target is None or target.takes_programs:
        return from_text(path, text, catalog)
    if path.suffix.lower() != HEX_SUFFIX:
        return Input(path, data)
    try:
        return from_text(path, text, catalog)
    except UserError:
        if target.is_ours:
            raise
        return Input(path, data)  # Another fuzzer's inputs may have any name.


def load(source: Source, catalog: Catalog) -> Input:
    return from_bytes(source.path, source.read(), catalog)


def load_each(listing: Listing, catalog: Catalog, use: Callable[[Input], T]) -> Iterator[T]:
    """What `use` makes of each input. A file that fails is told of, and marked as unreadable."""
    for source in listing.sources:
        try:
            yield use(load(source, catalog))
        except SetupError:
            raise
        except UserError as error:
            console.note(str(error))
            listing.left_out.append(LeftOut(source.path, str(error), unreadable=True))


def find(paths: Iterable[Path], catalog: Catalog) -> Listing:
    """The files to take as inputs. What is left out is told, and a folder with none is an error."""
    listing = discovery.find(paths, [Part.CORPUS, Part.CRASH], runs_archives=catalog.is_foreign)
    roots = {source.root for source in listing.sources}
    listing.drop_repeats()
    if empty := [path for path in paths if path not in roots]:
        listing.require_all()
        listing.tell()
        raise UserError(f"{empty[0]} holds no input")
    listing.tell()
    return listing


def find_one(paths: Sequence[Path], catalog: Catalog, output: Path | None = None) -> Listing:
    """As `find`, where there must be just one input, which `output` must not replace."""
    listing = find(paths, catalog)
    if len(paths) == 1 and listing.sources[0].is_archive and listing.sources[0].path == paths[0]:
        listing.sources[1:], listing.left_out = [], []
    listing.require_all()
    if len(listing.sources) > 1:
        names = " and ".join(map(str, paths))
        raise UserError(f"this takes one input, not the {len(listing.sources)} of {names}")
    if output:
        files.protect_inputs(output, [*listing.on_disk, *catalog.files()])
    return listing


def load_one(path: Path, catalog: Catalog, output: Path | None = None) -> Input:
    listing = find_one([path], catalog, output)
    return load(listing.sources[0], catalog)


def program_of(item: Input, catalog: Catalog) -> programs.Message | None:
    """The input as a program, or None if it holds no field of one."""
    if item.is_hex or (catalog.chosen and not catalog.chosen.takes_programs):
        return None
    try:
        program = catalog.schema.parse(item.data)
    except SetupError:
        return None  # OSS-Fuzz's $OUT may lack the schema, and a replay can do without.
    return program if program is not None and (program.ListFields() or not item.data) else None


def as_text(item: Input, target: Target, catalog: Catalog) -> str:
    """The input for people to read: as a program if it is one for `target`, or else in hex."""
    program = program_of(item, catalog) if target.takes_programs else None
    if program is None:
        return programs.to_hex(item.data)
    return programs.to_text(program, target.operations)


def why_no_program(item: Input, catalog: Catalog) -> str:
    """The cause, for an input that program_of did not take."""
    text = programs.decode_text(item.data)
    if text and text.strip() and text.isascii():
        try:
            catalog.schema.parse_text(text, "line")
        except UserError as error:
            return f"not a program: {str(error).replace(':', ' ', 1)}"
    if catalog.schema.parse(item.data) is not None:
        return "not a program: it holds no field of one"
    return f"not a program: {catalog.schema.why_unparsable(item.data)}"


def stored_target(item: Input, catalog: Catalog) -> str:
    """The name of the target that a program says it is for, or nothing."""
    program = program_of(item, catalog)
    name = program.target if program is not None else ""
    return name.removeprefix(TARGET_PREFIX) if isinstance(name, str) else ""


def hinted_target(path: Path, catalog: Catalog) -> str:
    """The target in a file's name, as ClusterFuzz's downloads have it, or in its folder's."""
    for name in sorted(catalog.paths, key=len, reverse=True):
        if TARGET_PREFIX + name in path.name:
            return name
    folders = [folder.name.removeprefix(TARGET_PREFIX) for folder in path.absolute().parents]
    return next((name for name in folders[:2] if name in catalog.paths), "")


def candidates(item: Input, catalog: Catalog) -> list[Target]:
    """The targets to try in turn: the user's choice, the program's, or all, likeliest first."""
    if catalog.chosen:
        return [catalog.chosen]
    in_bucket = _NAME_IN_A_BUCKET.fullmatch(item.path.name)
    stored = stored_target(item, catalog) or (in_bucket[1] if in_bucket else "")
    if stored in catalog.paths:
        return [catalog.find(stored)]
    for folder in item.path.absolute().parents if stored else ():
        kept = folder / discovery.KEPT_TARGETS / f"fuzz_{stored}"
        if (folder / discovery.CAMPAIGN_MARKER).is_file() and kept.is_file():
            return [catalog.find(str(kept))]
    if stored:
        raise UserError(
            f"{item.path}: it is for the target {stored!r}, which {catalog.build.bin} "
            "does not hold; name one with --target"
        )
    hint = hinted_target(item.path, catalog)
    targets = catalog.select()
    if item.is_hex:
        targets = [target for target in targets if not target.takes_programs] or targets
    return sorted(targets, key=lambda target: (target.name != hint, not target.takes_programs))


def with_a_target(item: Input, catalog: Catalog) -> Input:
    """The same input. Raises UserError if it is for a target that the build lacks."""
    candidates(item, catalog)
    return item

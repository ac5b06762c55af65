"""Reading the files that users name as inputs, and telling which target each is for."""

from __future__ import annotations

import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Iterable

from rocefuzz import files, programs
from rocefuzz.errors import SetupError, UserError
from rocefuzz.layout import TARGET_PREFIX
from rocefuzz.targets import Catalog, Target

MAX_FILE_BYTES = 16 << 20
_SMALL_READ_BYTES = 1 << 16
STANDARD_INPUT = Path("-")

TEXT_SUFFIXES = (".txtpb", ".textproto", ".textpb", ".pbtxt")
HEX_SUFFIX = ".hex"
_COMMENT = re.compile(r"#.*")
_PROGRAM_START = re.compile(r"\s*(version|target|setup|steps)\s*[:{<]")


@dataclass(frozen=True)
class Input:
    """One input, as the bytes that a target reads."""

    path: Path
    data: bytes
    #: Whether the file spelled out raw bytes in hex.
    is_hex: bool = False


def read_start(stream: IO[bytes]) -> bytes:
    """Up to one byte more than an input may have.

    One large read would leave each result in a memory mapping of its own, and the kernel allows a
    process only about 65,000 of those.
    """
    data = stream.read(_SMALL_READ_BYTES)
    if len(data) < _SMALL_READ_BYTES:
        return data
    return data + stream.read(MAX_FILE_BYTES + 1 - len(data))


def read_bytes(path: Path) -> bytes:
    """A file's content, or that of standard input for `-`."""
    try:
        if path == STANDARD_INPUT:
            data = read_start(sys.stdin.buffer)
        else:
            with open(path, "rb") as file:
                data = read_start(file)
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from error
    if len(data) > MAX_FILE_BYTES:
        raise UserError(f"{path}: too big for an input; the limit is {MAX_FILE_BYTES >> 20} MiB")
    return data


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


def from_bytes(path: Path, data: bytes, catalog: Catalog) -> Input:
    text = programs.decode_text(data)
    if text is not None and is_spelled_out(path, text):
        return from_text(path, text, catalog)
    return Input(path, data)


def load(path: Path, catalog: Catalog) -> Input:
    """The input in a binary or text file. A UserError names the line of a mistake in text."""
    return from_bytes(path, read_bytes(path), catalog)


def expand(paths: Iterable[Path]) -> list[Path]:
    """The files that `paths` name or hold. An empty folder is an error."""
    found: list[Path] = []
    for path in paths:
        held = [path] if path == STANDARD_INPUT else list(files.walk(path))
        if not held:
            raise UserError(f"{path}: the folder holds no file")
        found += held
    return found


def load_one(path: Path, catalog: Catalog) -> Input:
    """As `load`, for a file or a folder that holds just one."""
    paths = expand([path])
    if len(paths) > 1:
        raise UserError(f"{path} holds {len(paths)} files; name one of them")
    return load(paths[0], catalog)


def corpus_folder(folder: Path, target: Target, catalog: Catalog) -> Path | None:
    """The part of a user's corpus that is for `target`: all, unless it is sorted by target."""
    if not folder.exists():
        raise UserError(f"{folder}: no such folder")
    for parent in (folder / "corpus", folder):
        for name in (target.name, str(target)):
            if (parent / name).is_dir():
                return parent / name
        if any((parent / name).is_dir() for name in catalog.paths):
            return None
    return folder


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
    stored = stored_target(item, catalog)
    if stored in catalog.paths:
        return [catalog.find(stored)]
    if stored:
        raise UserError(
            f"{item.path}: the program is for the target {stored!r}, which {catalog.build.bin} "
            "does not hold; name one with --target"
        )
    hint = hinted_target(item.path, catalog)
    targets = catalog.select()
    if item.is_hex:
        targets = [target for target in targets if not target.takes_programs] or targets
    return sorted(targets, key=lambda target: (target.name != hint, not target.takes_programs))

"""The one way in which commands find files: in folders, archives, campaigns and pipes.

Every file below a path that the user names becomes a Source, or is left out with its reason.
"""

from __future__ import annotations

import collections
import enum
import functools
import io
import itertools
import json
import os
import re
import stat
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any, Callable, Collection, Iterable, Iterator

from rocefuzz.corpus import archives
from rocefuzz.support import console, streams
from rocefuzz.support.errors import UserError

MAX_FILE_BYTES = 16 << 20
TOO_BIG = f"too big for an input; the limit is {MAX_FILE_BYTES >> 20} MiB"
STANDARD_INPUT = Path("-")
#: A campaign's folder for the targets that it has made of commands.
KEPT_TARGETS = "targets"
#: The files that mark a campaign's folder, a bucket's, and that of llvm-cov's pages.
CAMPAIGN_MARKER, BUCKET_RECORD, PAGES_MARKER = "campaign.json", "bucket.json", ".rocefuzz-coverage"
BUCKET_TRACE = "trace.txt"
#: What libFuzzer, AFL++, ClusterFuzz and we call an input. Such a file is one, whatever its bytes.
FUZZERS_NAME = re.compile(
    r"((crash|leak|timeout|oom|slow-unit|fuzz_[\w-]+)-)?[0-9a-f]{40}|id:\d+,.*"
    r"|clusterfuzz-testcase-[\w-]*"
)

_SMALL_READ_BYTES = 1 << 16
_MAX_NESTED_ARCHIVES = 3
_HOUSEKEEPING = re.compile(
    r"\.(git|hg|svn|gitignore|gitkeep|gitattributes|DS_Store|_.*|rocefuzz\.\w+\.part)|__MACOSX"
)
_OWN_OF_CAMPAIGN = re.compile(
    r"campaign\.json|mutes\.txt|history\.jsonl|report\.html|\.lock|logs/slurm-\w+\.log|work/.*"
    r"|targets/fuzz_[^/]*"
)
_UNSTORED_CRASH = re.compile(r"work/.*/crashes/(crash|leak|timeout|oom)-\w+")


class Part(enum.Enum):
    """What a file is to a campaign. The value says so where the file is left out."""

    NONE = ""
    CORPUS = "a campaign's corpus"
    CRASH = "a campaign's crash inputs"
    REPORT = "the report of a bucket that has no input"
    RECORD = "rocefuzz's own records"


class _Rewound(io.RawIOBase):
    """A stream whose start has been read already. A pipe cannot seek back."""

    def __init__(self, head: bytes, rest: IO[bytes]) -> None:
        self._head, self._rest = io.BytesIO(head), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._head.read(len(buffer)) or self._rest.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def rewound(head: bytes, rest: IO[bytes]) -> IO[bytes]:
    """The whole of a stream from which `head` has been read."""
    return io.BufferedReader(_Rewound(head, rest))


def read_start(stream: IO[bytes]) -> bytes:
    """Up to one byte more than an input may have.

    One large read would leave each result in a memory mapping of its own, and the kernel allows a
    process only about 65,000 of those.
    """
    data = stream.read(_SMALL_READ_BYTES)
    if len(data) < _SMALL_READ_BYTES:
        return data
    return data + stream.read(MAX_FILE_BYTES + 1 - len(data))


@dataclass(frozen=True)
class Source:
    """One file. It can be read for as long as its Listing lives."""

    #: What the user calls it. A member of an archive is ARCHIVE/MEMBER.
    path: Path
    #: Where its bytes are.
    file: Path
    #: The path that the user named, which is or holds it.
    root: Path
    part: Part = Part.NONE
    #: The target for which a campaign keeps it in its corpus.
    target: str = ""
    #: What follows `file`, of a pipe that holds more than any input.
    rest: IO[bytes] | None = None
    #: Whether it is an archive that is taken as an input itself, beside its members.
    is_archive: bool = False

    def is_named_archive(self) -> bool:
        """Whether the user named this very file, and it is called as an archive is."""
        return self.path == self.root and bool(archives.NAME.fullmatch(self.path.name))

    def open(self) -> IO[bytes]:
        if self.rest:
            return rewound(self.file.read_bytes(), self.rest)
        return open(self.file, "rb")

    def read(self) -> bytes:
        """Its content, as an input. Raises UserError if it cannot be read or is too big."""
        try:
            with self.open() as stream:
                data = read_start(stream)
        except OSError as error:
            raise UserError(f"{self.path}: {error.strerror}") from error
        if len(data) > MAX_FILE_BYTES:
            raise UserError(f"{self.path}: {TOO_BIG}")
        return data


@dataclass(frozen=True)
class LeftOut:
    """A file, or so many of a folder's, that a command does not use."""

    path: Path
    reason: str
    files: int = 1
    #: Whether it should have been read, and could not be. That makes the exit status 2.
    unreadable: bool = False

    @property
    def why(self) -> str:
        if self.unreadable:
            return self.reason
        return f"left out{f' ({self.files:,} files)' * (self.files != 1)}: {self.reason}"


@dataclass
class Listing:
    """The files below some paths."""

    #: Whether the target may be one that parses archives, so that each is also an input itself.
    runs_archives: bool = False
    #: Tells the files of a folder that the caller has already accounted for.
    is_known: Callable[[Path], bool] | None = None
    sources: list[Source] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)
    #: Every file that was met, used or not, and the archives: no output may replace one.
    on_disk: list[Path] = field(default_factory=list)
    _numbers: Iterator[int] = field(default_factory=itertools.count)

    @functools.cached_property
    def _scratch(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(prefix="rocefuzz-")

    def _copy(self, content: IO[bytes], size: int) -> Path:
        return archives.copy_to(Path(self._scratch.name, str(next(self._numbers))), content, size)

    def _fail(self, path: Path, error: Exception) -> None:
        reason = error.strerror if isinstance(error, OSError) else None
        self.left_out.append(LeftOut(path, reason or str(error), unreadable=True))

    def _open_up(self, source: Source, depth: int = 0) -> Iterator[Source]:
        """The file itself, or the members of an archive."""
        name, is_input = source.path.name, False
        try:
            if FUZZERS_NAME.fullmatch(name) or not archives.is_archive(name, source.file):
                yield source
                return
            if is_input := self.runs_archives and source.file.stat().st_size <= MAX_FILE_BYTES:
                yield replace(source, is_archive=True)
            if depth == _MAX_NESTED_ARCHIVES:
                raise UserError(f"it lies {depth} archives deep; unpack it first")
            if source.rest:
                archives.copy_to(source.file, source.rest, 0)
            members = archives.unpack(source.file, self._copy)
        except (UserError, OSError) as error:
            if is_input and isinstance(error, UserError) and not source.is_named_archive():
                # Damaged archives are the usual inputs of such a target.
                self.left_out.append(LeftOut(source.path / "*", f"{error}; it is run as a whole"))
            else:
                self._fail(source.path, error)
            return
        if not members and not is_input:
            self.left_out.append(LeftOut(source.path, "it is an archive that holds no file"))
        names: collections.Counter[Path] = collections.Counter()
        for member, copy in sorted(members, key=lambda pair: pair[0]):
            path = source.path / member
            names[path] += 1
            path = path if names[path] == 1 else path.with_name(f"{path.name}~{names[path]}")
            if isinstance(copy, str):
                self.left_out.append(LeftOut(path, copy))
            else:
                yield from self._open_up(Source(path, copy, source.root), depth + 1)

    def _walk(self, folder: Path, root: Path, above: frozenset[Path]) -> Iterator[Source]:
        """`above` holds the folders to which a link would lead round in a circle."""
        real = folder.resolve()
        if real in above:
            self.left_out.append(LeftOut(folder, "it links back to a folder that holds it"))
            return
        above |= {real, *real.parents}
        try:
            names = sorted(os.listdir(folder))
        except OSError as error:
            self._fail(folder, error)
            return
        # A file that is called - must not be taken for standard input later on.
        for path in (folder / name if name != "-" else folder.absolute() / name for name in names):
            if self.is_known and self.is_known(path):
                continue
            try:
                mode = path.stat().st_mode
            except OSError as error:
                self._fail(path, OSError("it is a broken link") if path.is_symlink() else error)
                continue
            if stat.S_ISDIR(mode):
                yield from self._walk(path, root, above)
            elif stat.S_ISREG(mode):
                self.on_disk.append(path)
                yield from self._open_up(Source(path, path, root))
            else:
                self.left_out.append(LeftOut(path, "it is no regular file"))

    def _from_pipe(self, path: Path, stream: IO[bytes]) -> Iterator[Source]:
        head = read_start(stream)
        rest = stream if len(head) > MAX_FILE_BYTES else None
        return self._open_up(Source(path, self._copy(io.BytesIO(head), 0), path, rest=rest))

    def _from_archive_above(self, path: Path) -> list[Source]:
        """For a path that leads into an archive."""
        archive = next(parent for parent in path.parents if parent.exists())
        self.on_disk.append(archive)
        before = len(self.left_out)
        members = list(self._open_up(Source(archive, archive, path)))
        self.left_out[before:] = [one for one in self.left_out[before:] if one.path == archive]
        found = [member for member in members if member.path.is_relative_to(path)]
        if not found and len(self.left_out) == before:
            raise UserError(f"{path}: {archive} holds no such file")
        return found

    def _below(self, path: Path) -> Iterable[Source]:
        if path == STANDARD_INPUT:
            self.on_disk.append(Path("/dev/stdin"))
            return self._from_pipe(path, streams.input_bytes())
        try:
            mode = path.stat().st_mode
        except NotADirectoryError:
            return self._from_archive_above(path)
        if stat.S_ISDIR(mode):
            return self._walk(path, path, frozenset())
        self.on_disk.append(path)
        if stat.S_ISREG(mode):
            return self._open_up(Source(path, path, path))
        return self._from_pipe(path, open(path, "rb"))

    def leave_out(self, reasons: Iterable[tuple[Path, str]]) -> None:
        """Takes a place and a reason for each file. Files that share both get one line."""
        counts = collections.Counter(reasons)
        self.left_out += [LeftOut(*key, files) for key, files in counts.items()]

    def add(self, path: Path, parts: Collection[Part]) -> None:
        """Finds the files of one more path. Of a campaign's files, only `parts` are used."""
        found = list(self._below(path))
        campaigns = _Campaigns(found)
        reasons = []
        for source in found:
            below = source.path.parts[len(path.parts) :]
            kept = next((at for at, name in enumerate(below) if _HOUSEKEEPING.fullmatch(name)), -1)
            place, source = campaigns.place(source)
            if kept >= 0:
                reasons.append((path.joinpath(*below[: kept + 1]), "another tool's housekeeping"))
            elif source.part is Part.NONE or source.part in parts:
                self.sources.append(source)
            else:
                reasons.append((place, source.part.value))
        self.leave_out(reasons)

    def drop_repeats(self) -> None:
        """Keeps one source for each file that links or overlapping paths lead to."""
        first: dict[tuple[int, int], Source] = {}
        for source in self.sources:
            status = source.file.stat()
            other = first.setdefault((status.st_dev, status.st_ino), source)
            if other is not source and os.path.abspath(other.path) != os.path.abspath(source.path):
                self.left_out.append(LeftOut(source.path, f"it is the same file as {other.path}"))
        self.sources = list(first.values())

    def unreadable(self) -> list[LeftOut]:
        return [one for one in self.left_out if one.unreadable]

    def tell(self) -> None:
        """Lists what is left out, on standard error."""
        for one in self.left_out:
            console.note(f"{one.path}: {one.why}")

    def require_all(self) -> None:
        """Raises UserError if a file could not be read."""
        if failed := self.unreadable():
            raise UserError("\n".join(f"{one.path}: {one.reason}" for one in failed))


def _has_field(source: Source, name: str) -> bool:
    try:
        return name in dict(json.loads(source.read()))
    except (UserError, ValueError, TypeError):
        return False


class _Campaigns:
    """Knows the folders of ours among some files, and which files in them we have put there."""

    def __init__(self, found: Iterable[Source]) -> None:
        self._markers: dict[Path, str] = {}
        self._with_inputs: set[Path] = set()
        fields = {CAMPAIGN_MARKER: "version", BUCKET_RECORD: "origins"}
        for source in found:
            path, name = source.path, source.path.name
            if path == source.root:
                continue
            if name == PAGES_MARKER or (name in fields and _has_field(source, fields[name])):
                self._markers[path.parent] = name
            elif name == "minimized" or path.parts[-2:-1] == ("inputs",):
                self._with_inputs.add(path.parent if name == "minimized" else path.parents[1])

    def _of_bucket(self, folder: Path, name: str) -> Part:
        if name == "minimized" or name.startswith("inputs/"):
            return Part.CRASH
        if name == "report.txt" and folder not in self._with_inputs:
            return Part.REPORT
        own = (BUCKET_RECORD, BUCKET_TRACE, "report.txt", "minimized.txtpb")
        return Part.RECORD if name in own else Part.NONE

    def place(self, source: Source) -> tuple[Path, Source]:
        """The source with its part, and the folder under which it is listed if it is left out."""
        ours = [one for one in source.path.parents if one in self._markers] if self._markers else []
        if not ours:
            return source.path, source
        marker, below = self._markers[ours[0]], source.path.relative_to(ours[0])
        part, target = Part.NONE, ""
        if marker == PAGES_MARKER:
            part = Part.RECORD if below.suffix in (".html", ".css", ".js", "") else Part.NONE
        elif marker == BUCKET_RECORD:
            part = self._of_bucket(ours[0], str(below))
        elif _UNSTORED_CRASH.fullmatch(str(below)):
            part = Part.CRASH
        elif _OWN_OF_CAMPAIGN.fullmatch(str(below)):
            part = Part.RECORD
        elif len(below.parts) > 2 and below.parts[0] == "corpus":
            part, target = Part.CORPUS, below.parts[1]
        return ours[-1], replace(source, part=part, target=target)


def find(paths: Iterable[Path], parts: Collection[Part] = (), **options: Any) -> Listing:
    """The files that `paths` name or hold. Raises OSError for a path that does not exist.

    `options` set the first fields of the Listing.
    """
    listing = Listing(**options)
    for path in dict.fromkeys(paths):
        listing.add(path, parts)
    return listing


def files_below(*folders: Path) -> list[Path]:
    """The files in folders of our own, which hold no archive."""
    return [source.path for source in find(folders).sources]

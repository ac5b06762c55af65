"""Unpacking .zip and tar archives. No name in one decides where anything is written."""

from __future__ import annotations

import lzma
import posixpath
import re
import shutil
import tarfile
import zipfile
import zlib
from pathlib import Path, PurePosixPath
from typing import IO, Callable, Iterator

from rocefuzz.support.errors import UserError

NAME = re.compile(r".*\.(zip|tar|tar\.(gz|bz2|xz|zst)|t(gz|bz2?|xz|zst)|7z|rar)", re.I | re.S)

_ZIP = re.compile(rb"PK(\x03\x04|\x05\x06)")
_TAR = re.compile(rb".{257}ustar|\x1f\x8b|BZh|\xfd7zXZ", re.DOTALL)
_OTHER_FORMATS = re.compile(rb"\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!")
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError)
_MOST_PADDING = 1 << 20

#: A member's name, with its copy or else the reason why it has none.
Member = tuple[PurePosixPath, "Path | str"]
#: Copies a stream, which is said to have so many bytes, to a new temporary file.
Copy = Callable[[IO[bytes], int], Path]


def is_archive(name: str, file: Path) -> bool:
    """Whether a file is one. A damaged one counts if its name and its start both say so."""
    with open(file, "rb") as stream:
        head = stream.read(tarfile.BLOCKSIZE)
    if NAME.fullmatch(name):
        is_empty_tar = head == bytes(tarfile.BLOCKSIZE) and name.lower().endswith(".tar")
        return is_empty_tar or any(start.match(head) for start in (_ZIP, _TAR, _OTHER_FORMATS))
    if _ZIP.match(head):
        return zipfile.is_zipfile(file)
    try:
        return bool(_TAR.match(head)) and tarfile.is_tarfile(file)
    except _DAMAGE:
        return False


def _name(stored: str) -> PurePosixPath:
    parts = (part for part in stored.split("/") if part)
    return PurePosixPath(*("__" if part == ".." else part for part in parts))


def _from_zip(stream: IO[bytes], copy: Copy) -> Iterator[Member]:
    with zipfile.ZipFile(stream) as archive:
        for entry in archive.infolist():
            if not entry.is_dir():
                with archive.open(entry) as content:
                    yield _name(entry.filename), copy(content, entry.file_size)


def _from_tar(stream: IO[bytes], copy: Copy) -> Iterator[Member]:
    copies: dict[str, Path] = {}
    links: dict[str, str] = {}
    with tarfile.open(fileobj=stream) as archive:
        for entry in archive:
            name = posixpath.normpath(entry.name)
            if entry.issym() or entry.islnk():
                start = posixpath.dirname(name) if entry.issym() else ""
                links[name] = posixpath.normpath(posixpath.join(start, entry.linkname))
            elif content := archive.extractfile(entry):
                copies[name] = copy(content, entry.size)
                yield _name(name), copies[name]
            elif not entry.isdir():
                yield _name(name), "it is no regular file"
        # tarfile takes a header that is broken or cut off for the archive's end.
        assert archive.fileobj
        archive.fileobj.seek(archive.offset)
        rest = archive.fileobj.read(_MOST_PADDING)
        if not rest or any(rest):
            raise tarfile.ReadError(f"it breaks off at byte {archive.offset:,}")
    for name, target in links.items():
        yield _name(name), copies.get(target, f"it links to {target}, no file of the archive")


def unpack(file: Path, copy: Copy) -> list[Member]:
    """All that is not a folder. Raises UserError unless the archive can be read to its end."""
    with open(file, "rb") as stream:
        head = stream.peek(tarfile.BLOCKSIZE)
        if _OTHER_FORMATS.match(head):
            raise UserError("only .zip and tar with gzip, bzip2 or xz are read; unpack it first")
        try:
            return list((_from_zip if _ZIP.match(head) else _from_tar)(stream, copy))
        except (*_DAMAGE, OSError, ValueError) as error:
            if isinstance(error, OSError) and error.errno:
                raise
            raise UserError(f"the archive is damaged: {str(error).splitlines()[0]}") from error
        except RuntimeError as error:  # zipfile's word for a password or an unknown compression.
            raise UserError("it is encrypted, or packed in a rare way; unpack it first") from error


def copy_to(file: Path, content: IO[bytes], size: int) -> Path:
    """Appends a stream to a temporary file, unless that would take half of the free space."""
    if size > shutil.disk_usage(file.parent).free // 2:
        raise UserError(f"{size:,} bytes of it do not fit in TMPDIR ({file.parent.parent})")
    with open(file, "ab") as copy:
        shutil.copyfileobj(content, copy)
    return file

"""The start of the file of `exec --pcap`, to which the processes then append their packets."""

from __future__ import annotations

import os
import shutil
import struct
from pathlib import Path
from typing import Iterator, Sequence

from rocefuzz.support import files
from rocefuzz.support.errors import UserError

VARIABLE = "ROCEFUZZ_EXEC_PCAP"
_LINKTYPE_RAW = 101
_PCAP, _PCAP_NANOSECONDS, _PCAPNG = 0xA1B2C3D4, 0xA1B23C4D, 0x0A0D0D0A
_HEADER = struct.pack("=IHHiIII", _PCAP, 2, 4, 0, 0, 0xFFFF, _LINKTYPE_RAW)
_MAGICS = {
    struct.pack(f"{order}I", magic)
    for order in "<>"
    for magic in (_PCAP, _PCAP_NANOSECONDS, _PCAPNG)
}


def _possible_inputs(command: Sequence[str]) -> Iterator[Path]:
    words = [shutil.which(command[0]) or "", *command, "/dev/stdin", os.environ.get(VARIABLE, "")]
    words += [word.partition("=")[2] for word in command]
    # Unlike Path.is_file, this takes a word that is too long for a name.
    return map(Path, filter(os.path.isfile, words))


def start(path: Path, command: Sequence[str]) -> None:
    """The program may read any file, so this replaces only a capture that it is not given."""
    files.protect_inputs(path, _possible_inputs(command))
    if path.is_file():
        with path.open("rb") as old:
            if old.read(4) not in {b"", *_MAGICS}:
                raise UserError(f"{path} exists and is no capture; give --pcap another name")
    files.write_atomically(path, _HEADER)

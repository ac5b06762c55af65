"""Writes a capture's programs into a folder."""

from __future__ import annotations

import itertools
from pathlib import Path
from typing import Iterator

from google.protobuf import json_format

from rocefuzz.captures import handshakes, seeds, traffic
from rocefuzz.captures.reader import Reading
from rocefuzz.support import files
from rocefuzz.support.console import counted
from rocefuzz.support.programs import FORMAT_VERSION, Message, Schema, to_text

MAX_PROGRAM_BYTES = 32 * 1024  # Half of what a target takes, which leaves room to mutate.
_NAME_DIGITS = 12
_WHY_UNLISTED = {
    "unparsed": "malformed, of an unknown opcode, or cut in the headers by the snap length",
    "past_flow_limit": "a program is made of the first 1,024 packets that go to a QP",
    "past_total_limit": "only 65,536 are imported at a time; split the capture with editcap -c",
}


def _programs(reading: Reading, schema: Schema) -> Iterator[Message]:
    of_streams = map(seeds.programs, traffic.streams(reading))
    for fields in itertools.chain(handshakes.programs(reading), *of_streams):
        program = json_format.ParseDict(fields, schema.program_class(version=FORMAT_VERSION))
        while program.ByteSize() > MAX_PROGRAM_BYTES:
            del program.steps[-1]
        yield program


def write_programs(reading: Reading, schema: Schema, folder: Path, as_text: bool) -> list[Path]:
    """Returns the files. Each is named by its content, so none replaces a different one."""
    written: dict[Path, None] = {}
    for program in _programs(reading, schema):
        data = to_text(program).encode() if as_text else program.SerializeToString()
        name = f"{program.target}-{files.digest(data)[:_NAME_DIGITS]}{'.txtpb' if as_text else ''}"
        if not (folder / name).exists():
            files.write_atomically(folder / name, data)
        written[folder / name] = None
    return list(written)


def left_out(reading: Reading) -> Iterator[str]:
    """Tells of the packets that were not offered to any program."""
    for kind, reason in _WHY_UNLISTED.items():
        if count := reading.records["unlisted"][0][kind]:
            yield f"{counted(count, 'packet')} left out: {reason}"

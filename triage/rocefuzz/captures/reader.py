"""Runs rocefuzz-capture, the one reader of captures, and hands on its records."""

from __future__ import annotations

import contextlib
import json
import shutil
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Iterator

from rocefuzz.running import processes
from rocefuzz.support import layout, streams
from rocefuzz.support.errors import SetupError, UserError

ROCE_PORT = 4791
TOOL = "rocefuzz-capture"
# The leak check cannot run in some containers, and a coverage build would litter the user's folder.
_ENVIRONMENT = {"ASAN_OPTIONS": "detect_leaks=0", "LLVM_PROFILE_FILE": "/dev/null"}

Record = dict[str, Any]


@dataclass(frozen=True)
class Reading:
    """The records of one run, by their kind."""

    path: Path
    port: int
    records: dict[str, list[Record]]

    @property
    def counts(self) -> Record:
        return self.records["capture"][0]

    def raise_if_damaged(self) -> None:
        if self.counts["error"]:
            raise UserError(f"{self.path}: {self.counts['error']}")

    def why_nothing(self) -> str:
        """Why a capture that could be read was of no use."""
        counts = self.counts
        if counts["packets"]:
            return f"its {counts['packets']} RoCEv2 packets are cut by the snap length or unknown"
        if counts["unreadable"]:
            return f"the snap length cuts {counts['unreadable']} frames before their UDP port"
        if counts["roce_v1"]:
            return f"it holds {counts['roce_v1']} frames of RoCE v1, and none of RoCEv2"
        if counts["frames"]:
            return f"none of its {counts['frames']} frames is RoCEv2 (UDP port {self.port})"
        return "it holds no frames"


@contextlib.contextmanager
def _rereadable(path: Path) -> Iterator[Path]:
    """The tool reads a capture twice, so what comes through a pipe is first saved."""
    if path.is_dir():
        raise UserError(f"{path}: it is a folder, not a capture")
    is_stdin = str(path) == "-"
    if path.is_file() and not is_stdin:
        yield path.resolve()
        return
    with tempfile.NamedTemporaryFile(prefix="rocefuzz-") as copy:
        try:
            with streams.input_bytes() if is_stdin else path.open("rb") as pipe:
                shutil.copyfileobj(pipe, copy)
            copy.flush()
        except OSError as error:
            raise UserError(f"{path}: {error.strerror}") from error
        yield Path(copy.name)


def read(action: str, path: Path, port: int) -> Reading:
    """Runs `check` or `list` on a capture. The caller decides what a damaged one means."""
    tool = layout.own_prefix() / "bin" / TOOL
    if not layout.is_executable(tool):
        raise SetupError(f"{tool} is missing; install libpcap-dev and build again")
    output = bytearray()
    with _rereadable(path) as file:
        with processes.Child([str(tool), action, str(file), str(port)], _ENVIRONMENT) as child:
            while (chunk := child.read()) is not None:
                output += chunk
            status = child.wait()
    lines = output.decode(errors="replace").splitlines()
    if status != 0:
        complaints = "\n".join(line for line in lines if not line.startswith("{"))
        raise SetupError(f"{TOOL} failed on {path}:\n{complaints}")
    records: dict[str, list[Record]] = defaultdict(list)
    for line in lines:
        if line.startswith("{"):
            record = json.loads(line)
            records[record.pop("record")].append(record)
    return Reading(path, port, records)

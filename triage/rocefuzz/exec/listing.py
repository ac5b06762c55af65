"""The file in which a process lists its objects, as engine/exec/link/listing.h lays it out."""

from __future__ import annotations

import contextlib
import os
import struct
import time
import zlib
from pathlib import Path
from typing import NamedTuple

QP, CM_ID = 7, 8

_NAME = "/memfd:rocefuzz-resources"
_VERSION = 2
_HEADER = struct.Struct("=III20s16s")
_ROW = struct.Struct("=9I2H16s16s24x")
_CRC_BYTES = 4
_TRIES = 100
_RETRY_SECONDS = 0.001


class Row(NamedTuple):
    kind: int
    number: int
    pd: int
    type: int
    state: int
    qp_num: int
    remote_qp_num: int
    rq_psn: int
    sq_psn: int
    source_port: int
    destination_port: int
    source: bytes
    destination: bytes


class Listing(NamedTuple):
    network: str
    device: str
    rows: list[Row]


def _read(path: Path) -> Listing | None:
    for _ in range(_TRIES):
        data = path.read_bytes()
        if not data:
            return None
        crc, version, count, *names = _HEADER.unpack_from(data.ljust(_HEADER.size))
        data = data[: _HEADER.size + count * _ROW.size]
        if version == _VERSION and crc == zlib.crc32(data[_CRC_BYTES:]):
            rows = map(Row._make, _ROW.iter_unpack(data[_HEADER.size :]))
            network, device = (os.fsdecode(name.rstrip(b"\0")) for name in names)
            return Listing(network, device, list(rows))
        time.sleep(_RETRY_SECONDS)
    raise ValueError(path)


def of_process(process: Path) -> Listing | None:
    """Takes a folder of /proc. Raises ValueError if the process's file is no listing."""
    for descriptor in (process / "fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            if os.readlink(descriptor).startswith(_NAME):
                return _read(descriptor)
    return None

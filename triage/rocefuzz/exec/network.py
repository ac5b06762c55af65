"""A network of its own for this process and its children."""

from __future__ import annotations

import ctypes
import fcntl
import ipaddress
import os
import socket
import struct
from pathlib import Path
from typing import Union

Address = Union[ipaddress.IPv4Address, ipaddress.IPv6Address]

#: Where there are no namespaces, this names the network. Devices of other names are out of reach.
VARIABLE = "ROCEFUZZ_EXEC_NETWORK"

_CLONE_NEWUSER = 0x10000000
_CLONE_NEWNET = 0x40000000
_SIOCSIFFLAGS = 0x8914
_SIOCSIFADDR = 0x8916
_IFF_UP = 0x1
_IPV6_PREFIX = 64


def _unshare(flags: int) -> None:
    if ctypes.CDLL(None, use_errno=True).unshare(flags) != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _enter_namespace() -> None:
    try:
        _unshare(_CLONE_NEWNET)
    except PermissionError:
        user, group = os.geteuid(), os.getegid()
        _unshare(_CLONE_NEWUSER | _CLONE_NEWNET)
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{group} {group} 1")


def _raise_loopback() -> None:
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as control:
        fcntl.ioctl(control, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))


def _make_network() -> None:
    _enter_namespace()
    _raise_loopback()


def can_isolate() -> bool:
    """Tries it in a child: some systems grant a namespace, and then no rights in it."""
    child = os.fork()
    if child == 0:
        status = 1
        try:
            _make_network()
            status = 0
        finally:
            os._exit(status)
    return os.waitpid(child, 0)[1] == 0


def _family(address: Address) -> socket.AddressFamily:
    return socket.AF_INET if address.version == 4 else socket.AF_INET6


def isolate(address: Address) -> None:
    """Moves this process to a new network whose only interface, loopback, has `address`."""
    _make_network()
    if address.is_loopback:
        return
    if address.version == 4:
        request = struct.pack("16sH2x4s16x", b"lo:1", socket.AF_INET, address.packed)
    else:
        request = struct.pack("16sIi", address.packed, _IPV6_PREFIX, socket.if_nametoindex("lo"))
    with socket.socket(_family(address), socket.SOCK_DGRAM) as control:
        fcntl.ioctl(control, _SIOCSIFADDR, request)

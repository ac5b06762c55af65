"""Runs a program that uses libibverbs or librdmacm, with the engine as its device rxe0.

    rocefuzz exec -- rping -s -a 127.0.0.1 -C 3 &
    rocefuzz exec -- rping -c -a 127.0.0.1 -C 3 -v

The exit status is the program's. It is 1 if the program exited 0 but failed one of the device's
checks, and 125 if the device could not be set up or the capture could not be written.
"""

from __future__ import annotations

import argparse
import ipaddress
import os
import tempfile
from pathlib import Path

from rocefuzz.exec import capture, daemon, network, program, record
from rocefuzz.support import allowances, console, devices, layout
from rocefuzz.support.errors import FOUND, SetupError, UserError

TAKES_REST = True
FAILURE_STATUS = 125

_PRELOAD = "libroce-preload.so"
_DEFAULT_ADDRESS = "127.0.0.1"


def _address(text: str) -> network.Address:
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not an IP address") from None
    if address.is_unspecified or address.is_multicast:
        raise argparse.ArgumentTypeError(f"{text} is not the address of one host")
    if address.version == 6 and (address.is_link_local or "%" in text):
        raise argparse.ArgumentTypeError("link-local IPv6 addresses are not supported")
    return getattr(address, "ipv4_mapped", None) or address


def _port(text: str) -> int:
    if not (text.isascii() and text.isdigit() and 0 < int(text) <= 0xFFFF):
        raise argparse.ArgumentTypeError(f"{text!r} is not a port from 1 to 65535")
    return int(text)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [OPTION...] -- PROGRAM [ARG...]"
    parser.add_argument(
        "--addr",
        metavar="IP",
        type=_address,
        default=os.environ.get("ROCEFUZZ_EXEC_ADDR", _DEFAULT_ADDRESS),
        help="the device's address; one that is not loopback opens it to the network"
        f" (default: {_DEFAULT_ADDRESS})",
    )
    parser.add_argument(
        "--port", metavar="N", type=_port, help="the UDP port of all peers (default: 4791)"
    )
    parser.add_argument(
        "--isolate", action="store_true", help="give the process tree a network of its own"
    )
    parser.add_argument("--pcap", metavar="FILE", type=Path, help="record the traffic")
    parser.add_argument(
        "--faults",
        metavar="SPEC",
        help="such as loss=5%%,dup=1%%,reorder=1%%,delay=2ms,seed=1,fail=ibv_reg_mr:3",
    )
    parser.add_argument(
        "--fail-on-leftovers",
        action="store_true",
        help="make it a finding if a process exits without destroying its objects",
    )
    allowances.add_flags(parser, "report this check's findings, but do not fail for them")
    devices.add_flags(parser)
    parser.add_argument("words", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)


def _allowances(args: argparse.Namespace) -> list[allowances.Allowance]:
    """A file may also serve `fuzz`, which has more checks."""
    given = allowances.given(args)
    for one in given:
        if one.check in record.CHECKS:
            continue
        complaint = f"{one.origin}: exec has no check {one.check}"
        if one.origin == "--allow":
            raise UserError(f"{complaint}; it has {', '.join(record.CHECKS)}")
        console.note(f"rocefuzz exec: {complaint}, and skips this line")
    return given


def _libraries() -> Path:
    folder = layout.own_prefix() / "lib" / "rocefuzz"
    if not (folder / _PRELOAD).is_file():
        raise SetupError(f"{folder / _PRELOAD} is missing; build it with `cmake --build`")
    return folder


def _isolate(args: argparse.Namespace, env: dict[str, str]) -> None:
    if network.can_isolate():
        network.isolate(args.addr)
        return
    env[network.VARIABLE] = os.urandom(8).hex()
    console.note(
        "rocefuzz exec: this system allows no network namespace, so --isolate separates only RDMA,"
        " and the program's own TCP and UDP ports stay shared",
    )


def _settings(args: argparse.Namespace) -> dict[str, str]:
    """The environment that tells the device what to be. An enclosing command's is the default."""
    env = dict(os.environ, ROCEFUZZ_EXEC_ADDR=str(args.addr))
    env.update(devices.given(args).variables())
    if args.port:
        env["ROCEFUZZ_EXEC_PORT"] = str(args.port)
    if args.faults is not None:
        env["ROCEFUZZ_EXEC_FAULTS"] = args.faults
    if args.pcap:
        env[capture.VARIABLE] = os.path.abspath(args.pcap)
    if args.fail_on_leftovers:
        env["ROCEFUZZ_EXEC_FAIL_ON_LEFTOVERS"] = "1"
    if args.isolate:
        _isolate(args, env)
    return env


def _preload_path(libraries: Path, folder: Path) -> Path:
    """LD_PRELOAD cannot hold a space or a colon."""
    if not set(str(libraries)) & set(" :"):
        return libraries / _PRELOAD
    link = Path(tempfile.mkdtemp(dir=folder)) / "lib"
    link.symlink_to(libraries)
    return link / _PRELOAD


def _interposed(env: dict[str, str], libraries: Path, folder: Path) -> dict[str, str]:
    others = env.get("LD_PRELOAD", "").replace(":", " ").split()
    preloads = [path for path in others if Path(path).name != _PRELOAD]
    # gcc's ASan refuses to start unless it is the first library.
    asan_options = ["verify_asan_link_order=0", env.get("ASAN_OPTIONS", "")]
    return dict(
        env,
        LD_PRELOAD=":".join([*preloads, str(_preload_path(libraries, folder))]),
        ASAN_OPTIONS=":".join(filter(None, asan_options)),
        SYSFS_PATH=str(folder / "sys"),
        ROCEFUZZ_EXEC_FOLDER=str(folder),
    )


def run(args: argparse.Namespace) -> int:
    command = (
        [*args.words, "--", *args.rest] if args.words and args.rest else args.words + args.rest
    )
    if not command:
        raise UserError("name a program, as in `rocefuzz exec -- ibv_devinfo`")
    allowed = _allowances(args)
    libraries = _libraries()
    env = _settings(args)
    with daemon.lease(libraries / "rocefuzz-daemon", env) as lease:
        if args.pcap:
            capture.start(args.pcap, command)
        with record.create(lease.folder, any(one.function for one in allowed)) as marks:
            env[record.VARIABLE] = marks.path
            status = program.run(command, _interposed(env, libraries, lease.folder))
            failures = marks.failures(allowed)
    record.pass_on(failures)
    findings = [name for name in failures if name in record.CHECKS]
    if findings:
        console.note(f"rocefuzz exec: the program failed {', '.join(findings)}")
    if record.CAPTURE_INCOMPLETE in failures:
        console.note("rocefuzz exec: the capture lacks packets that could not be written")
    if status < 0:
        return program.die_of(-status)
    return status or (FOUND if findings else FAILURE_STATUS if failures else 0)

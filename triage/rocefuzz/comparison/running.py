"""Runs an exported program on the engine or on a device of this host."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Mapping, Sequence

from rocefuzz.comparison import output
from rocefuzz.comparison.output import Output
from rocefuzz.running import sanitizers
from rocefuzz.running.processes import Child, Deadline
from rocefuzz.support import layout
from rocefuzz.support.devices import Device
from rocefuzz.support.errors import SetupError

_SILENCE_SECONDS = 60
_SHOWN_LINES = 6
#: What a program does on purpose, to see how a device takes it.
_MISUSES = ("buffer-changed-while-posted", "cq-overrun", "send-queue-overrun")
_INHERITED_SETTINGS = (
    *(f"ROCEFUZZ_EXEC_{name}" for name in ("ADDR", "PORT", "FAULTS", "PCAP", "FAIL_ON_LEFTOVERS")),
    *Device().variables(),
)


def _run(command: Sequence[str], env: Mapping[str, str], deadline: Deadline) -> tuple[Output, str]:
    """The output, and the end of all that was printed."""
    with Child(command, env) as child:
        log, status = child.read_all(deadline, _SILENCE_SECONDS)
    result = output.parse(log, "" if status == 0 else f"it {sanitizers.ending(status)}")
    return result, "\n".join(log.splitlines()[-_SHOWN_LINES:]) or result.end


def on_engine(binary: Path, ipv6: bool, deadline: Deadline) -> Output:
    """In a network of its own. A host without IPv6 gets IPv4."""
    env = {name: value for name, value in os.environ.items() if name not in _INHERITED_SETTINGS}
    start = [str(layout.own_prefix() / "bin" / "rocefuzz"), "exec", "--isolate"]
    start += (f"--allow=misuse-{name}" for name in _MISUSES)
    for address in ["::1", "127.0.0.1"][not ipv6 :]:
        result, said = _run([*start, "--addr", address, "--", str(binary)], env, deadline)
        if result.steps:
            return result
    raise SetupError(f"the program does not start on the engine: {said}")


def on_device(binary: Path, device: str | None, deadline: Deadline) -> Output:
    """On the named device, or else the first."""
    result, said = _run([str(binary), *([device] if device else [])], os.environ, deadline)
    if not result.steps:
        raise SetupError(
            f"{said}\n`ibv_devices` lists the devices, and "
            "`rdma link add rxe0 type rxe netdev INTERFACE` makes one of Linux's rxe."
        )
    return result

"""The kind of device that programs get, and the name of its network interface."""

from __future__ import annotations

import argparse
import os
import re
from dataclasses import dataclass

#: Those of engine/shim/profiles.c. The first is the default.
PROFILES = ("rxe", "mlx5", "ib")
_VARIABLES = {"profile": "ROCEFUZZ_DEVICE_PROFILE", "interface": "ROCEFUZZ_INTERFACE"}


@dataclass(frozen=True)
class Device:
    """What was not chosen is empty."""

    profile: str = ""
    interface: str = ""

    def chosen(self) -> dict[str, str]:
        return {name: value for name, value in vars(self).items() if value}

    def variables(self) -> dict[str, str]:
        """They also hide any that were inherited."""
        return {_VARIABLES[name]: value for name, value in vars(self).items()}

    def flags(self) -> list[str]:
        return [word for name, value in self.chosen().items() for word in (f"--{name}", value)]


def _profile(word: str) -> str:
    if word and word not in PROFILES:
        raise argparse.ArgumentTypeError(f"{word!r} is none of {', '.join(PROFILES)}")
    return word


def _interface(word: str) -> str:
    if word and not re.fullmatch(r"\w[\w.-]{0,14}", word, re.ASCII):
        raise argparse.ArgumentTypeError(f"{word!r} is not 1 to 15 letters, digits, _, . and -")
    return word


def add_flags(parser: argparse.ArgumentParser) -> None:
    """The flags that `given` reads."""
    group = parser.add_argument_group("the device of code that calls libibverbs")
    group.add_argument(
        "--profile",
        type=_profile,
        default=os.environ.get(_VARIABLES["profile"], ""),
        metavar="NAME",
        help=f"what it looks like: {', '.join(PROFILES)} (default: {PROFILES[0]})",
    )
    group.add_argument(
        "--interface",
        type=_interface,
        default=os.environ.get(_VARIABLES["interface"], ""),
        metavar="NAME",
        help="what its network interface is called",
    )


def given(args: argparse.Namespace) -> Device:
    return Device(args.profile, args.interface)

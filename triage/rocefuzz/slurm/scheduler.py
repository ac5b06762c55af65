"""Slurm's commands, and the user's options for them."""

from __future__ import annotations

import argparse
import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Sequence

from rocefuzz.support.errors import SetupError, UserError

_TOOLS = ("sbatch", "squeue", "scancel")
_OUR_OPTIONS = {
    "--array": "use --jobs",
    "-a": "use --jobs",
    "--wrap": "rocefuzz writes the job's script",
    "--wait": "rocefuzz waits for the job itself",
    "-W": "rocefuzz waits for the job itself",
    "--test-only": "no job would run",
}
_OPTION_AND_VALUE = re.compile(r"(-\w|--[\w-]+)\s+(.+)", re.DOTALL)
_JOB_ID = re.compile(r"^(\d+)(?:;(\S+))?$", re.MULTILINE)


class NoAnswer(UserError):
    """The controller cannot be asked just now, which says nothing of the job."""


def sbatch_options(args: argparse.Namespace) -> list[str] | None:
    """The checked words of --sbatch-arg, or None for a command that is to run here."""
    if not args.slurm:
        if args.sbatch_arg:
            raise UserError("--sbatch-arg needs --slurm")
        return None
    words: list[str] = []
    for word in args.sbatch_arg:
        pair = _OPTION_AND_VALUE.fullmatch(word)
        words += pair.groups() if pair else [word]
    for before, word in zip(["", *words], words):
        name = word.partition("=")[0] if word.startswith("--") else word[:2]
        if name in _OUR_OPTIONS:
            raise UserError(f"{name} cannot be passed to sbatch: {_OUR_OPTIONS[name]}")
        if not word.startswith("-") and (not before.startswith("-") or "=" in before):
            raise UserError(f"{word!r} is not an option of sbatch; they look like --partition=NAME")
    for tool in _TOOLS:
        if not shutil.which(tool):
            raise SetupError(f"--slurm needs {tool}, which is not on PATH; run it on a login node")
    return words


def _run(
    words: Sequence[str], stdout: IO[bytes] | int = subprocess.PIPE
) -> subprocess.CompletedProcess[str]:
    # A user's standing filters could hide a running job from us, or spare it.
    env = {k: v for k, v in os.environ.items() if not k.startswith(("SQUEUE_", "SCANCEL_"))}
    return subprocess.run(
        words,
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=stdout,
        stderr=subprocess.PIPE,
        errors="replace",
        start_new_session=True,  # Keeps Ctrl-C from it.
    )


@dataclass(frozen=True)
class Array:
    """A job array that Slurm has accepted."""

    id: str
    cluster: str = ""

    @staticmethod
    def submit(script: Path, options: Sequence[str], receipt: Path) -> Array:
        """sbatch writes `receipt` itself, so no job goes unrecorded if we are killed meanwhile."""
        with open(receipt, "wb") as file:
            result = _run(["sbatch", "--parsable", *options, str(script)], file)
        if array := Array.from_receipt(receipt):
            return array
        raise UserError(f"Slurm did not take the job: {result.stderr.strip() or 'no id was given'}")

    @staticmethod
    def from_receipt(receipt: Path) -> Array | None:
        found = _JOB_ID.search(receipt.read_text(errors="replace")) if receipt.exists() else None
        return Array(found[1], found[2] or "") if found else None

    def _ask(self, tool: str, *words: str) -> str:
        result = _run([tool, *([f"--clusters={self.cluster}"] if self.cluster else []), *words])
        # Slurm forgets a job some minutes after its end.
        if result.returncode and "Invalid job id" not in result.stderr:
            raise NoAnswer(f"{tool} fails: {result.stderr.strip()}")
        return result.stdout

    def unfinished(self) -> dict[int, str]:
        """The state of each task that has not ended, with its reason if it is waiting."""
        words = ("--all", "--array", "--noheader", "--format=%K %T %r", f"--jobs={self.id}")
        rows = re.findall(r"^(\d+) (\w+) (.*)$", self._ask("squeue", *words), re.MULTILINE)
        return {
            int(index): state.lower()
            + (f" ({why})" if state == "PENDING" and why != "None" else "")
            for index, state, why in rows
        }

    def cancel(self) -> None:
        """Drops the waiting tasks, and sends SIGTERM to the others."""
        self._ask("scancel", self.id)

"""Bisecting a bucket in a clone of our own. `git bisect run` calls this module for each commit."""

from __future__ import annotations

import json
import os
import subprocess
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Mapping

from rocefuzz.reports import Report, bucket_id, title
from rocefuzz.reports.identity import signature
from rocefuzz.running import builder, symbolizer, targets
from rocefuzz.running.replay import Runner
from rocefuzz.support import console, layout, tools
from rocefuzz.support.devices import Device
from rocefuzz.support.errors import SetupError, UserError

_OLD, _NEW, _SKIP, _ABORT = 0, 1, 125, 255
_TRIES = 3
# Inside a hook these would turn git on the user's repository.
_GIT_LOCATION = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")


def _git_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _GIT_LOCATION}


def git(folder: Path, *arguments: str) -> str:
    """The output of a git command. Raises UserError if it fails."""
    command = ["git", "-C", str(folder), *arguments]
    return tools.run(command, f"git {arguments[0]}", env=_git_environment()).strip()


def summary(folder: Path, commit: str) -> str:
    return git(folder, "log", "-1", "--format=%h %s", commit)


@dataclass(frozen=True)
class Trial:
    """What the input did at one commit."""

    findings: Mapping[str, Report] = field(default_factory=dict)
    #: Why the commit cannot be judged, if it cannot.
    obstacle: str = ""

    def __str__(self) -> str:
        titles = ", ".join(
            f"{title(report)} ({bucket_id(report)})" for report in self.findings.values()
        )
        return self.obstacle or titles or "passes"


@dataclass
class Bisection:
    """All that a step needs, kept in a file between git's calls."""

    tree: str
    input: str
    target: str
    preset: str
    plugins: list[str]
    timeout: int
    bucket: str = ""
    #: Whether the new end has the bucket; if not, we look for the fix.
    brought_in: bool = True
    profile: str = ""
    interface: str = ""

    def trial(self) -> Trial:
        """Builds what is checked out, and replays the input."""
        try:
            build = builder.build(Path(self.tree), self.preset, [self.target])
        except tools.Failed as error:
            return Trial(obstacle=str(error))
        symbolizer.shared().forget()
        try:
            plugins, device = list(map(Path, self.plugins)), Device(self.profile, self.interface)
            target = targets.describe(build.targets()[self.target], plugins, device=device)
            data = Path(self.input).read_bytes()
            for _ in range(_TRIES):
                if not (outcome := Runner(target, timeout=self.timeout).run(data)).passed:
                    break
        except SetupError as error:
            return Trial(obstacle=str(error))
        if outcome.findings or outcome.passed:
            # A commit may move the faulting line within its function.
            return Trial({signature(one).anywhere.id: one for one in outcome.findings.values()})
        if outcome.refused:
            return Trial(obstacle=f"refuses the input: {outcome.refused}")
        return Trial(obstacle=f"cuts the run short: {outcome.cut_short}")

    def step(self) -> int:
        """Judges the checked-out commit, by `git bisect run`'s exit statuses."""
        trial = self.trial()
        present = self.bucket in trial.findings
        skipped = not present and bool(trial.obstacle or trial.findings)
        result = str(trial).splitlines()[0].rstrip(":") + ("; skipped" if skipped else "")
        console.note(f"{summary(Path(self.tree), 'HEAD')}: {result}")
        return _SKIP if skipped else _NEW if present == self.brought_in else _OLD

    def run(self, old: str, new: str) -> list[str]:
        """The commit that made the change; several, if skipped ones hide which it was."""
        tree = Path(self.tree)
        state = tree.parent / "bisection.json"
        state.write_text(json.dumps(asdict(self)))
        git(tree, "bisect", "start", "--term-old=old", "--term-new=new", new, old)
        step = layout.python_command(__name__, state)
        result = subprocess.run(
            ["git", "-C", self.tree, "bisect", "run", *step],
            env=_git_environment(),
            stdout=subprocess.DEVNULL,
            check=False,
        )
        olds = git(tree, "for-each-ref", "--format=^%(objectname)", "refs/bisect/old-*").split()
        left = git(tree, "rev-list", "refs/bisect/new", *olds).split()
        skipped = git(tree, "for-each-ref", "--format=%(objectname)", "refs/bisect/skip-*").split()
        if not left or not set(left[1:]) <= set(skipped):
            raise UserError(f"git bisect gave up, with status {result.returncode}")
        return left


def main(state: str) -> int:
    """One step. An error must end the bisection: git would take status 1 for a verdict."""
    try:
        return Bisection(**json.loads(Path(state).read_text())).step()
    except KeyboardInterrupt:
        return _ABORT
    except Exception as error:
        console.note(f"rocefuzz bisect: {error}")
        return _ABORT

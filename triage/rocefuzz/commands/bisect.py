"""Finds the commit that brought an input's bucket in, or fixed it.

It runs `git bisect run` in a clone of its own, so your checkout is left alone. It checks both ends
first: one must hit the bucket and the other not. Commits that do not build, refuse the input or
hit another bucket are skipped. The repository is the current folder's, or else our own.
"""

from __future__ import annotations

import argparse
import contextlib
import tempfile
from pathlib import Path

from rocefuzz.commands import options
from rocefuzz.corpus import inputs, target_choice
from rocefuzz.corpus.inputs import Input
from rocefuzz.findings.bisection import Bisection, Trial, git, summary
from rocefuzz.reports import title
from rocefuzz.running import replay
from rocefuzz.running.processes import Deadline
from rocefuzz.running.targets import Catalog, Target
from rocefuzz.support import console, layout
from rocefuzz.support.errors import NOTHING_FOUND, SetupError, UserError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", type=options.path, metavar="INPUT")
    parser.add_argument("--old", required=True, metavar="REV", help="the earlier commit")
    parser.add_argument("--new", required=True, metavar="REV", help="the later commit")
    options.add_timeout(parser, replay.TIMEOUT_SECONDS)
    options.add_target_flags(parser)


def _repository() -> Path:
    for start in filter(None, (Path.cwd(), layout.source_root())):
        with contextlib.suppress(UserError):
            root = Path(git(start, "rev-parse", "--show-toplevel"))
            if (root / "CMakePresets.json").is_file():
                return root
    raise SetupError("run this in a git checkout that has a CMakePresets.json, with git installed")


def _commit(repository: Path, flag: str, word: str) -> str:
    try:
        return git(repository, "rev-parse", "--verify", "--end-of-options", f"{word}^{{commit}}")
    except UserError:
        raise UserError(f"{flag} {word}: {repository} has no such commit") from None


def _ends(repository: Path, args: argparse.Namespace) -> tuple[str, str]:
    old, new = _commit(repository, "--old", args.old), _commit(repository, "--new", args.new)
    if old == new:
        raise UserError("--old and --new are the same commit")
    if git(repository, "rev-list", "-1", old, f"^{new}"):
        raise UserError(f"--old {args.old} is not an ancestor of --new {args.new}")
    return old, new


def _target(item: Input, catalog: Catalog, timeout: int) -> Target:
    candidates = inputs.candidates(item, catalog)
    if len(candidates) == 1 or candidates[0].name == inputs.hinted_target(item.path, catalog):
        return candidates[0]
    verdict = target_choice.judge([item], catalog, Deadline(), timeout)[0]
    if not verdict.outcome.findings:
        raise UserError(f"{item.path} does not say which target it is for; name it with --target")
    return verdict.target


def _try_end(bisection: Bisection, flag: str, commit: str) -> Trial:
    tree = Path(bisection.tree)
    git(tree, "checkout", "--quiet", "--detach", commit)
    console.note(f"Building {flag} {summary(tree, commit)}")
    trial = bisection.trial()
    if trial.obstacle:
        raise UserError(f"{flag} {summary(tree, commit)}: {trial.obstacle}")
    console.note(f"{summary(tree, commit)}: {trial}")
    return trial


def _choose_bucket(bisection: Bisection, old: Trial, new: Trial) -> str:
    """Sets the bucket that only one end hits, and returns its title."""
    for brought_in, has, lacks in ((True, new, old), (False, old, new)):
        for bucket in has.findings:
            if bucket not in lacks.findings:
                bisection.bucket, bisection.brought_in = bucket, brought_in
                return title(has.findings[bucket])
    both = f"hit the same bucket, {new}; choose an earlier --old" if new.findings else "pass"
    raise UserError(f"there is nothing to bisect: both ends {both}")


def run(args: argparse.Namespace) -> int:
    catalog = options.catalog(args)
    item = inputs.load_one(args.input, catalog)
    repository = _repository()
    old, new = _ends(repository, args)
    target = _target(item, catalog, args.timeout)
    preset = "msan" if "memory" in target.sanitizer else "asan"
    with tempfile.TemporaryDirectory(prefix="rocefuzz-bisect-") as folder:
        tree, copy = Path(folder, "tree"), Path(folder, "input")
        copy.write_bytes(item.data)
        git(repository, "clone", "--quiet", "--shared", "--no-checkout", ".", str(tree))
        plugins = list(map(str, target.plugins))
        bisection = Bisection(str(tree), str(copy), target.name, preset, plugins, args.timeout)
        bisection.profile, bisection.interface = target.device.profile, target.device.interface
        ends = _try_end(bisection, "--old", old), _try_end(bisection, "--new", new)
        what = _choose_bucket(bisection, *ends)
        commits = bisection.run(old, new)
    change = "brought in" if bisection.brought_in else "fixed"
    by = "by" if len(commits) == 1 else "by one of these; skipped commits hide which"
    print(console.safe(f"Bucket {bisection.bucket} ({what}) was {change} {by}:"))
    for commit in commits:
        print(console.safe(git(repository, "log", "-1", "--format=%H %s", commit)))
    return NOTHING_FOUND

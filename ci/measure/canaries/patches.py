"""The patches in fuzzers/canaries, and builds that have one of them in."""

from __future__ import annotations

import os
import re
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Sequence

from measure.project import ROOT, run
from rocefuzz.support.errors import UserError
from rocefuzz.support.layout import TARGET_PREFIX

PATCHES = ROOT / "fuzzers" / "canaries"
SOURCES = ("engine", "examples", "fuzzers")


@dataclass(frozen=True)
class Canary:
    """One known mistake."""

    name: str
    #: The targets that run the code which it is in, from the patch's `Targets:` line.
    targets: tuple[str, ...]
    files: tuple[str, ...]
    #: Our design has no place for the original mistake, and this is another of its kind.
    stand_in: bool
    #: The side that must lie to bring it out, from the `Bad peer:` line; mostly there is none.
    bad_peer: str

    @staticmethod
    def named(name: str) -> Canary:
        name = Path(name).name.removesuffix(".patch")
        if name not in names():
            raise UserError(f"there is no canary {name!r}; {PATCHES} has {', '.join(names())}")
        text = (PATCHES / f"{name}.patch").read_text()
        targets = re.search(r"^Targets: (.+)", text, re.MULTILINE)
        files = re.findall(r"^\+\+\+ b/(\S+)", text, re.MULTILINE)
        if not targets or not files or not all(file.endswith((".c", ".h")) for file in files):
            raise UserError(f"{name}.patch needs a `Targets:` line, and must change C files only")
        names_of_targets = tuple(targets[1].replace(",", " ").split())
        stand_in = "\nStand-in: " in f"\n{text}"
        return Canary(name, names_of_targets, tuple(files), stand_in, bad_peer(text))

    def apply(self, copy: Path) -> None:
        """Copies the sources to the new folder `copy`, and applies the patch there."""
        for part in SOURCES:
            shutil.copytree(ROOT / part, copy / part)
        apply_patch((PATCHES / f"{self.name}.patch").read_text(), self.name, copy)

    def build(self, clean: Path, folder: Path, link_flags: str = "") -> None:
        """Makes `folder` a build of the canary's targets, from the objects of the build `clean`.

        It repeats the clean build's own commands, but compiles only what the patch touches.
        """
        goals = [TARGET_PREFIX + name for name in self.targets]
        run("ninja", *goals, cwd=clean, failure="the clean build failed")
        shutil.rmtree(folder, ignore_errors=True)
        self.apply(folder / "source")
        shutil.copytree(clean / "share", folder / "share")
        for name in ("bin", "lib"):
            (folder / name).mkdir()
        stale = objects_that_use(self.files, clean)
        for command in run("ninja", "-t", "commands", *goals, cwd=clean).stdout.splitlines():
            words = shlex.split(command)
            if words[0] == ":":  # CMake starts the commands that archive or link so.
                command = command.replace(" -o bin/", f" {link_flags} -o bin/")
                run("sh", "-c", command, cwd=folder, failure=f"{self.name} does not link")
            elif "-c" in words and "-o" in words:
                self._compile(words, stale, clean, folder)

    def _compile(self, words: list[str], stale: set[str], clean: Path, folder: Path) -> None:
        output = words[words.index("-o") + 1]
        (folder / output).parent.mkdir(parents=True, exist_ok=True)
        if output not in stale:
            (folder / output).symlink_to(clean / output)
            return
        for part in SOURCES:
            words = [word.replace(f"{ROOT}/{part}", f"{folder}/source/{part}") for word in words]
        run(*words, cwd=folder, failure=f"{self.name} does not compile")


def bad_peer(patch: str) -> str:
    return "".join(re.findall(r"^Bad peer: (.+)", patch, re.MULTILINE))


def apply_patch(text: str, name: str, copy: Path, *flags: str) -> None:
    """Applies a patch to a copy of the sources. The flags are those of `git apply`."""
    patch = copy / f"{name}.patch"
    patch.write_text(text)
    # Without a ceiling, git would take the patch's paths from the checkout around the copy.
    env = {**os.environ, "GIT_CEILING_DIRECTORIES": str(copy.parent)}
    failure = f"{patch.name} no longer applies"
    run("git", "apply", *flags, patch, cwd=copy, env=env, failure=failure)


def objects_that_use(files: Sequence[str], build: Path) -> set[str]:
    changed = {str(ROOT / file) for file in files}
    objects = set()
    for entry in run("ninja", "-t", "deps", cwd=build).stdout.split("\n\n"):
        if not any(Path(file).name in entry for file in files):
            continue
        head, *sources = entry.strip().split("\n")
        if changed & {os.path.normpath(build / source.strip()) for source in sources}:
            objects.add(head.partition(": #deps")[0])
    return objects


def names() -> list[str]:
    return sorted(path.stem for path in PATCHES.glob("*.patch"))


def benchmarked() -> list[str]:
    """Those that ci/bench measures, in its order."""
    lines = (PATCHES / "benchmark.txt").read_text().splitlines()
    return [line for line in lines if line and not line.startswith("#")]

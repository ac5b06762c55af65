"""The mutation score: how many random mistakes in the engine's core the fuzz targets notice."""

from __future__ import annotations

import functools
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Iterable, Iterator, Sequence

from measure.bench import mutations
from measure.bench.budget import run_within
from measure.bench.fuzzers import OURS, clean_catalog
from measure.bench.mutations import Mutant
from measure.bench.session import Bench
from measure.canaries.patches import apply_patch, objects_that_use
from measure.figures import Figure
from measure.project import ROOT, run
from rocefuzz.corpus import corpora
from rocefuzz.running import processes, sanitizers
from rocefuzz.support import console, files
from rocefuzz.support.errors import UserError
from rocefuzz.support.layout import TARGET_PREFIX

_GOAL, _GOAL_FOR_FOLDER = 0.9, 0.85
#: The targets that have the core under test.
_TARGETS = ("post_send", "responder", "completer", "cm", "packet", "rpc", "storage", "uverbs")
#: Those that are replayed first for a folder, and that share its time of fuzzing.
_NEAREST = {"cm": ("cm",), "wire": ("packet", "responder", "cm"), "transport": _TARGETS[:3]}
#: A replay that takes more CPU time than this hangs. A whole corpus takes about a second.
_HANG_SECONDS = 20
_SURVIVED, _INVALID = "survived", "does not compile"


class Workshop:
    """Repeats the clean build's commands, for only the objects and targets that a mutant needs."""

    def __init__(self, inputs: Path) -> None:
        self.inputs = inputs
        self.clean = clean_catalog().build.root
        self.env = sanitizers.environment({}, "symbolize=0")
        goals = [TARGET_PREFIX + name for name in _TARGETS]
        #: The words of the command that makes each file, or for an archive its members.
        self.recipes: dict[str, list[str]] = {}
        for line in run("ninja", "-t", "commands", *goals, cwd=self.clean).stdout.splitlines():
            for words in (shlex.split(part) for part in line.split(" && ")):
                if "-o" in words:
                    self.recipes[words[words.index("-o") + 1]] = words
                elif words[1:2] == ["qc"]:
                    self.recipes[words[2]] = words[3:]

    def compile(self, mutant: Mutant, folder: Path) -> dict[str, str] | None:
        """The new file for each object that has changed, or None if one does not compile."""
        for file in mutant.files:
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / file, folder / file)
        apply_patch(mutant.patch, mutant.name, folder)
        changed = {str(ROOT / file): str(folder / file) for file in mutant.files}
        objects = sorted(objects_that_use(mutant.files, self.clean) & set(self.recipes))
        new = {old: str(folder / f"{number}.o") for number, old in enumerate(objects)}
        for old in objects:
            words = [{**changed, **new}.get(word, word) for word in self.recipes[old]]
            first = next(at for at, word in enumerate(words) if word.startswith("-"))
            words[first:first] = [f"-I{folder}/engine"]
            words += ["-g0", "-w", "-MF", os.devnull]
            if subprocess.run(words, cwd=self.clean, capture_output=True).returncode:
                return None
        return new

    def link(self, target: str, new: dict[str, str], folder: Path) -> Path:
        name = f"bin/{TARGET_PREFIX}{target}"
        words = []
        for word in self.recipes[name]:
            members = self.recipes.get(word, []) if word.endswith(".a") else []
            words += members if set(members) & set(new) else [word]
        path = folder / Path(name).name
        words = [{**new, name: str(path)}.get(word, word) for word in words]
        run(*words, "-Wl,--strip-debug", cwd=self.clean)
        return path

    def failure(self, binary: Path, inputs: Path, folder: Path) -> str | None:
        """Replays a folder or a file, up to the first finding. Returns what that is called."""
        flags = ["-runs=0"] if inputs.is_dir() else []
        command = ["prlimit", f"--cpu={_HANG_SECONDS}", binary, "-timeout=0", *flags, inputs]
        done = subprocess.run(
            list(map(str, command)), cwd=folder, env=self.env, capture_output=True, errors="replace"
        )
        name = re.search(r"(?:ASSERTION FAILED|ERROR: \w+|runtime error): (\S+)", done.stderr)
        return None if not done.returncode else name[1] if name else "hang"


def _fuzz(bench: Bench, shop: Workshop, name: str, binary: Path, seconds: float) -> str | None:
    clean = clean_catalog().find(name)
    folder = binary.with_name(name)
    job = OURS.job(replace(clean, path=binary), folder, bench.scale.seeds[0], shop.inputs / name)
    run_within(seconds, [replace(job, env=shop.env)], bench.deadline)
    found = OURS.finding(job)
    if found is None:
        return None
    if shop.failure(clean.path, found, folder):
        kept = shutil.copy(found, bench.folder)
        raise UserError(f"{kept} fails in {clean.path.name} without any mutant")
    verdict = shop.failure(binary, found, folder)
    if verdict:
        files.write_atomically(_kept(bench) / "inputs" / name / found.name, found.read_bytes())
    return verdict


def _verdict(bench: Bench, shop: Workshop, mutant: Mutant) -> str:
    nearest = _NEAREST.get(mutant.folder, _TARGETS[:4])
    with tempfile.TemporaryDirectory(prefix="rocefuzz-") as scratch:
        folder = Path(scratch)
        new = shop.compile(mutant, folder)
        if new is None:
            return _INVALID
        binaries = {}
        for name in dict.fromkeys(nearest + _TARGETS):
            binaries[name] = shop.link(name, new, folder)
            if check := shop.failure(binaries[name], shop.inputs / name, folder):
                return f"replay of {name}: {check}"
        seconds = bench.scale.mutant_seconds / len(nearest)
        for name in nearest if seconds else ():
            if check := _fuzz(bench, shop, name, binaries[name], seconds):
                return f"fuzzing {name}: {check}"
    return _SURVIVED


def _kept(bench: Bench) -> Path:
    return ROOT / "build" / "mutants" / ("patches" if bench.patches else str(bench.scale.seeds[0]))


def _workshop(folder: Path) -> Workshop:
    processes.fix_addresses()
    shop = Workshop(folder)
    for name in _TARGETS:
        target = clean_catalog().find(name)
        for item in corpora.shipped(target, clean_catalog()):
            (folder / name).mkdir(exist_ok=True)
            (folder / name / files.digest(item.data)).write_bytes(item.data)
        if check := shop.failure(target.path, folder / name, folder):
            raise UserError(f"the corpus of {name} fails without any mutant: {check}")
    return shop


def _verdicts(bench: Bench, mutants: Iterable[Mutant], count: int) -> dict[Mutant, str]:
    """Those of the first `count` mutants that compile."""
    verdicts: dict[Mutant, str] = {}
    waiting = iter(mutants)
    with tempfile.TemporaryDirectory(prefix="rocefuzz-") as scratch:
        shop = _workshop(Path(scratch))
        corpus = files.digest(" ".join(sorted(p.name for p in shop.inputs.glob("*/*"))).encode())

        def judge(mutant: Mutant) -> str:
            key = files.digest((corpus + mutant.patch).encode())[:12]
            measure = functools.partial(_verdict, bench, shop, mutant)
            verdict = bench.once(f"mutant.{mutant.name}.{key}", measure)
            console.note(f"{mutant.name}: {verdict}")
            if verdict == _SURVIVED:
                files.write_atomically(_kept(bench) / f"{mutant.name}.patch", mutant.patch.encode())
            return verdict

        while batch := [mutant for _, mutant in zip(range(count - len(verdicts)), waiting)]:
            judged = zip(batch, bench.each(judge, batch))
            verdicts.update((mutant, verdict) for mutant, verdict in judged if verdict != _INVALID)
    return verdicts


def score(where: str, verdicts: Sequence[str], goal: float) -> Figure:
    killed = sum(verdict != _SURVIVED for verdict in verdicts)
    replayed = sum(verdict.startswith("replay") for verdict in verdicts)
    share = killed / len(verdicts)
    value = f"{killed} of {len(verdicts)}, or {share:.0%}; {replayed} by replay"
    return Figure(f"Mutants killed in {where}", value, "", f"{goal:.0%}", share >= goal)


def figures(bench: Bench) -> Iterator[Figure]:
    given = [Mutant.read(path) for path in bench.patches]
    for old in _kept(bench).glob("*.patch"):
        old.unlink()
    count = len(given) or bench.scale.mutants
    verdicts = _verdicts(bench, given or mutations.draw(bench.scale.seeds[0]), count)
    if len(verdicts) < count:
        raise UserError(f"only {len(verdicts)} of {count} mutants compile")
    for folder in mutations.FOLDERS:
        if own := [verdict for mutant, verdict in verdicts.items() if mutant.folder == folder]:
            yield score(f"engine/{folder}", own, _GOAL_FOR_FOLDER)
    total = score("the core", list(verdicts.values()), _GOAL)
    yield replace(total, data={mutant.name: verdict for mutant, verdict in verdicts.items()})
    if _SURVIVED in verdicts.values():
        console.note(f"The survivors are in {_kept(bench)}")

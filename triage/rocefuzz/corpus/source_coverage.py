"""Turning the profiles of a coverage build into figures and pages, with llvm-cov."""

from __future__ import annotations

import json
import operator
import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Mapping, Sequence

from rocefuzz.corpus.discovery import PAGES_MARKER
from rocefuzz.support import tools
from rocefuzz.support.errors import SetupError, UserError

KINDS = ("lines", "branches", "functions")

_NOT_OURS = r"\.pb-c\.[ch]$|^/usr/"


@dataclass(frozen=True)
class Counts:
    """For each of KINDS, how many are covered and how many there are."""

    covered: tuple[int, ...] = (0,) * len(KINDS)
    total: tuple[int, ...] = (0,) * len(KINDS)

    def __add__(self, other: Counts) -> Counts:
        covered = tuple(map(operator.add, self.covered, other.covered))
        return Counts(covered, tuple(map(operator.add, self.total, other.total)))

    def cells(self) -> list[str]:
        cells = []
        for covered, total in zip(self.covered, self.total):
            # Rounded down, so that 100.0% means all.
            cells += [
                f"{1000 * covered // total / 10:.1f}%" if total else "-",
                f"{covered}/{total}",
            ]
        return cells

    def as_dict(self) -> dict[str, dict[str, int]]:
        rows = zip(KINDS, self.covered, self.total)
        return {kind: {"covered": covered, "count": total} for kind, covered, total in rows}


def by_folder(by_file: Mapping[str, Counts]) -> dict[str, Counts]:
    """The sums of each folder, named with a final slash, and last of all "total"."""
    sums: dict[str, Counts] = {}
    for name, counts in by_file.items():
        for folder in list(PurePath(name).parents)[:-1]:
            sums[f"{folder}/"] = sums.get(f"{folder}/", Counts()) + counts
    return {**dict(sorted(sums.items())), "total": sum(by_file.values(), Counts())}


def check_instrumented(binary: Path) -> None:
    if b"__llvm_covmap" not in binary.read_bytes():
        raise SetupError(f"{binary} is not built for coverage; use the `coverage` preset's build")


class Profile:
    """The merged *.profraw files below a scratch folder."""

    def __init__(self, scratch: Path, binaries: Sequence[Path]) -> None:
        # The profile's format changes with the compiler, so the tools must be of its version.
        compiler = re.search(rb"clang version (\d+)", binaries[0].read_bytes())
        self._major = int(compiler[1]) if compiler else None
        merged, listing = scratch / "merged.profdata", scratch / "profiles"
        listing.write_text("".join(f"1,{path}\n" for path in scratch.rglob("*.profraw")))
        self._run("llvm-profdata", "merge", "-sparse", f"-input-files={listing}", f"-o={merged}")
        self._sources = [
            f"-instr-profile={merged}",
            f"-ignore-filename-regex={_NOT_OURS}",
            *(f"-object={binary}" for binary in binaries[1:]),
            str(binaries[0]),
        ]

    def _run(self, tool: str, *arguments: str) -> str:
        return tools.run([tools.find_llvm(tool, self._major), *arguments], tool)

    def by_file(self) -> dict[str, Counts]:
        """The figures of each source file, by its path below the folder that holds them all."""
        exported = json.loads(self._run("llvm-cov", "export", "-summary-only", *self._sources))
        summaries = {file["filename"]: file["summary"] for file in exported["data"][0]["files"]}
        root = os.path.commonpath([os.path.dirname(name) for name in summaries])
        return {
            os.path.relpath(name, root): Counts(
                tuple(summary[kind]["covered"] for kind in KINDS),
                tuple(summary[kind]["count"] for kind in KINDS),
            )
            for name, summary in sorted(summaries.items())
        }

    def write_html(self, folder: Path) -> None:
        """Replaces the pages of an earlier run, but nothing else."""
        if (folder / PAGES_MARKER).exists():
            shutil.rmtree(folder / "coverage", ignore_errors=True)
        elif folder.exists() and any(folder.iterdir()):
            raise UserError(f"--html {folder} holds other files; name a new or empty folder")
        folder.mkdir(parents=True, exist_ok=True)
        (folder / PAGES_MARKER).touch()
        pages = ["-format=html", "-show-branches=count", f"-output-dir={folder}"]
        self._run("llvm-cov", "show", *pages, *self._sources)

"""The copies that tasks run from, so that a rebuild or a move of the checkout cannot touch them."""

from __future__ import annotations

import shlex
import shutil
import sys
from pathlib import Path
from typing import Sequence

import rocefuzz
from rocefuzz.running.targets import Catalog, Target
from rocefuzz.support.layout import SHARE, Build

_START = "import sys; sys.path.insert(0, sys.argv[1]); import rocefuzz.slurm.task as t; t.main()"


def _copy(source: Path, copy: Path) -> None:
    copy.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, copy)


def pack(folder: Path, targets: Sequence[Target], catalog: Catalog) -> Path:
    """Copies the targets, their plugins, the schema and this package. Returns the tasks' script."""
    for target in targets:
        _copy(target.path, folder / "bin" / str(target))
    for number, plugin in enumerate(catalog.plugins):
        _copy(plugin, folder / "plugins" / f"{number:04}" / plugin.name)
    if any(target.takes_programs for target in targets):
        _copy(catalog.build.schema(), folder / SHARE / "program.desc")
    package = Path(rocefuzz.__file__).parent
    for module in package.rglob("*.py"):
        _copy(module, folder / "python" / package.name / module.relative_to(package))
    command = [sys.executable, "-I", "-c", _START, str(folder / "python"), str(folder)]
    script = folder / "task.sh"
    script.write_text(f"#!/bin/sh\nexec {shlex.join(command)}\n", errors="surrogateescape")
    return script


def unpack(folder: Path, names: Sequence[str]) -> tuple[Catalog, list[Target]]:
    """The copies in `folder`, with the targets of these names."""
    catalog = Catalog(Build(folder), sorted(folder.glob("plugins/*/*")))
    return catalog, [catalog.find(str(folder / "bin" / f"fuzz_{name}")) for name in names]

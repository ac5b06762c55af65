"""The copies that tasks run from, so that a rebuild or a move of the checkout cannot touch them."""

from __future__ import annotations

import json
import shlex
import shutil
from pathlib import Path
from typing import Sequence

from rocefuzz.running.targets import Catalog, Target
from rocefuzz.support import allowances, layout
from rocefuzz.support.devices import Device
from rocefuzz.support.layout import PACKAGE, SAMPLER, SHARE, Build

_EXCUSES = "allow.txt"


def _copy(source: Path, copy: Path) -> None:
    copy.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, copy)


def pack(folder: Path, targets: Sequence[Target], catalog: Catalog) -> Path:
    """Copies the targets, their plugins, and all of ours that runs. Returns the tasks' script."""
    for target in targets:
        _copy(target.path, folder / "bin" / str(target))
    for number, plugin in enumerate(catalog.plugins):
        _copy(plugin, folder / "plugins" / f"{number:04}" / plugin.name)
    if any(target.takes_programs for target in targets):
        _copy(catalog.build.schema(), folder / SHARE / "program.desc")
    excused = [*catalog.excuses.allowances, *catalog.excuses.muted()]
    (folder / _EXCUSES).write_text("".join(f"{word}\n" for word in excused))
    for module in PACKAGE.rglob("*.py"):
        _copy(module, folder / "python" / PACKAGE.name / module.relative_to(PACKAGE))
    _copy(layout.own_prefix() / SAMPLER, folder / SAMPLER)
    command = layout.python_command("rocefuzz.slurm.task", folder, copy=folder)
    (folder / "device.json").write_text(json.dumps(catalog.device.chosen()))
    script = folder / "task.sh"
    script.write_text(f"#!/bin/sh\nexec {shlex.join(command)}\n", errors="surrogateescape")
    return script


def unpack(folder: Path, names: Sequence[str]) -> tuple[Catalog, list[Target]]:
    """The copies in `folder`, with the targets of these names."""
    device = Device(**json.loads((folder / "device.json").read_text()))
    catalog = Catalog(Build(folder), sorted(folder.glob("plugins/*/*")), device=device)
    catalog.excuses.allowances = allowances.read(folder / _EXCUSES)
    return catalog, [catalog.find(str(folder / "bin" / f"fuzz_{name}")) for name in names]

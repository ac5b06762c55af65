"""Where the targets, the seeds and the schema are. No other module knows the tree's layout."""

from __future__ import annotations

import os
import sys
from dataclasses import dataclass
from pathlib import Path

from rocefuzz.support.errors import SetupError, UserError

TARGET_PREFIX = "fuzz_"
PACKAGE = Path(__file__).resolve().parents[1]
SHARE = Path("share/rocefuzz")
SAMPLER = Path("lib/rocefuzz/librocefuzz-sampler.so")

_prefix: Path | None = None


def set_prefix(prefix: str) -> None:
    """Records the build folder or installation whose launcher started us."""
    global _prefix
    _prefix = Path(prefix)


def source_root() -> Path | None:
    """The checkout that this package runs from, if it does."""
    root = PACKAGE.parents[1]
    return root if (root / "CMakePresets.json").is_file() else None


def own_prefix() -> Path:
    """The folder that holds our own bin/, lib/ and share/."""
    if _prefix is not None:
        return _prefix
    return (source_root() or Path.cwd()) / "build" / "asan"


def python_command(module: str, argument: Path, copy: Path | None = None) -> list[str]:
    """Calls a module's `main` in a new process: of this installation, or of a `copy` of it."""
    start = (
        "import sys; sys.path.insert(0, sys.argv[1]); from rocefuzz.support import layout; "
        f"layout.set_prefix(sys.argv[2]); import {module} as m; sys.exit(m.main(sys.argv[3]))"
    )
    places = [copy / "python", copy] if copy else [PACKAGE.parent, own_prefix()]
    return [sys.executable, "-I", "-c", start, *map(str, [*places, argument])]


def is_executable(path: Path) -> bool:
    return path.is_file() and os.access(path, os.X_OK)


@dataclass(frozen=True)
class Build:
    """A set of fuzz targets: a CMake build folder, an installation or OSS-Fuzz's $OUT."""

    root: Path
    named_by_user: bool = False

    @staticmethod
    def at(folder: Path | None) -> Build:
        """The build in `folder`, or our own."""
        if folder is None:
            return Build(own_prefix())
        if not folder.is_dir():
            raise UserError(f"--build {folder}: no such folder")
        root = folder.resolve()
        return Build(root.parent if root.name == "bin" else root, named_by_user=True)

    @property
    def bin(self) -> Path:
        return self.root / "bin" if (self.root / "bin").is_dir() else self.root

    def targets(self) -> dict[str, Path]:
        """The targets that are built, by name without `fuzz_`."""
        files = sorted(self.bin.glob(TARGET_PREFIX + "*"))
        return {
            path.name[len(TARGET_PREFIX) :]: path
            for path in files
            if not path.suffix and is_executable(path)
        }

    def schema(self) -> Path:
        """The FileDescriptorSet of the programs that these targets read."""
        for folder in (self.root / SHARE, self.root, own_prefix() / SHARE):
            if (folder / "program.desc").is_file():
                return folder / "program.desc"
        raise SetupError(
            f"{self.root / SHARE / 'program.desc'} is missing; "
            "build it with `cmake --build --preset asan`"
        )

    def corpus(self, target: str, *parts: str) -> list[Path]:
        """Those of a target's shipped folders (seeds, grown, regressions) that exist."""
        roots = [self.root / SHARE, source_root(), own_prefix() / SHARE]
        for root in filter(None, roots):
            folder = root / "corpus" / target
            if folder.is_dir():
                return [folder / part for part in parts if (folder / part).is_dir()]
        return []

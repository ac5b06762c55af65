"""Fuzz targets: finding them by name, and asking them what they are."""

from __future__ import annotations

import functools
import json
import mmap
import os
import re
import threading
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Iterable, Sequence

from rocefuzz.running import sanitizers, whole_programs
from rocefuzz.running.excuses import Excused, Excuses
from rocefuzz.running.processes import Child, Deadline
from rocefuzz.support.devices import Device
from rocefuzz.support.errors import SetupError, UserError
from rocefuzz.support.layout import TARGET_PREFIX, Build, is_executable
from rocefuzz.support.programs import Operations, Schema

_START_SECONDS = 30
_SANITIZER_SYMBOLS = {"address": b"__asan_init", "memory": b"__msan_init"}


@dataclass(frozen=True)
class Target:
    """A libFuzzer binary, with the plugins that it is to load."""

    name: str
    path: Path
    plugins: tuple[Path, ...]
    #: Whether it is built on our harness. If not, it is any libFuzzer binary.
    is_ours: bool
    takes_programs: bool
    sanitizer: str
    commit: str
    #: The longest input that it takes, or 0 if it does not say.
    max_len: int
    operations: Operations
    #: The executables that it runs, if it is a target of whole programs.
    programs: Sequence[Path] = ()
    excuses: Excuses = field(default_factory=Excuses, compare=False)
    #: The excused findings that it has shown so far, by their keys.
    passes_over: dict[str, Excused] = field(default_factory=dict, compare=False)
    #: A bucket that it is to report even if that is excused.
    stops_at: str = ""
    #: What was chosen for it, if its code calls libibverbs.
    device: Device = Device()

    def __str__(self) -> str:
        return TARGET_PREFIX + self.name

    def variables(self) -> dict[str, str]:
        keys = [key for key, one in list(self.passes_over.items()) if one.bucket != self.stops_at]
        chosen = {**_plugin_variables(self.plugins), **self.device.variables()}
        return {**chosen, "ROCEFUZZ_PASS_OVER": " ".join(keys)}

    @property
    def sides(self) -> Sequence[str]:
        """The names of its processes, by node, if it runs code on libibverbs."""
        return self.operations.get(("workload", "input"), {}).get("side", ())

    def stopping_at(self, bucket: str) -> Target:
        return replace(self, stops_at=bucket)

    def identity(self) -> str:
        device = "".join(f", {key} {value}" for key, value in self.device.chosen().items())
        return f"{self}{device}, sanitizer {self.sanitizer}, commit {self.commit}"


def _plugin_variables(plugins: Sequence[Path]) -> dict[str, str]:
    return {"ROCEFUZZ_PLUGINS": ":".join(map(str, plugins))} if plugins else {}


def _description(path: Path, plugins: Sequence[Path]) -> dict[str, Any]:
    """What a target says of itself; nothing, from a libFuzzer target that is not built on ours."""
    env = sanitizers.environment({"ROCEFUZZ_DESCRIBE": "1", **_plugin_variables(plugins)})
    command = [str(path), "-runs=0", f"-exact_artifact_path={os.devnull}"]
    for _ in range(sanitizers.START_ATTEMPTS):
        with Child(command, env) as child:
            log, status = child.read_all(Deadline(), _START_SECONDS)
        if status != 0:
            sanitizers.check_setup(path, log)
        if found := re.search(r"^\{.*^\}|^\{.*\}$", log, re.MULTILINE | re.DOTALL):
            try:
                return dict(json.loads(found[0]))
            except ValueError as error:
                raise SetupError(f"{path} describes itself in broken JSON: {error}") from error
        if "INFO: Seed:" in log:
            return {}
        if status is None:
            break
    raise sanitizers.start_failure(path, log, status)


def _linked_sanitizer(path: Path) -> str:
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as image:
        found = [name for name, symbol in _SANITIZER_SYMBOLS.items() if image.find(symbol) >= 0]
    return ",".join(found)


def describe(
    path: Path,
    plugins: Sequence[Path] = (),
    excuses: Excuses | None = None,
    device: Device = Device(),
) -> Target:
    """Starts the target once. Raises SetupError if it cannot run."""
    said = _description(path, plugins)
    programs = tuple(whole_programs.programs_of(path.absolute()))
    for program in programs:
        if not is_executable(program):
            raise SetupError(f"{path} runs {program}, which is missing; build it again")
    linked = sorted(filter(None, set(map(_linked_sanitizer, programs or [path] * (not said)))))
    calls_verbs = any(plugin["name"] == "workload" for plugin in said.get("plugins", []))
    return Target(
        name=path.name.removeprefix(TARGET_PREFIX),
        path=path.absolute(),
        plugins=tuple(plugins),
        is_ours=bool(said),
        takes_programs=said.get("input") == "program",
        sanitizer=(said.get("sanitizer") if said and not programs else ",".join(linked)) or "none",
        commit=said.get("commit") or "unknown",
        max_len=int(said.get("max_len", 0)),
        operations={
            (plugin["name"], operation["name"]): {
                name: operation.get("values", {}).get(name, ())
                for name in operation.get("arguments", [])
            }
            for plugin in said.get("plugins", [])
            for operation in plugin.get("operations", [])
        },
        programs=programs,
        excuses=excuses or Excuses(),
        device=device if calls_verbs else Device(),
    )


def _checked_plugin(path: Path) -> Path:
    if not path.is_file():
        raise UserError(f"plugin {path}: no such file")
    if ":" in str(path.absolute()):
        raise UserError(f"plugin {path}: a plugin's path cannot hold a colon; move the file")
    return path.absolute()


class Catalog:
    """The targets and the schema of one build, each loaded when it is first needed."""

    def __init__(
        self,
        build: Build,
        plugins: Iterable[Path] = (),
        chosen: str | None = None,
        device: Device = Device(),
    ):
        self.build = build
        self.device = device
        self.plugins = tuple(dict.fromkeys(map(_checked_plugin, plugins)))
        self.excuses = Excuses()
        self._described: dict[Path, Target] = {}
        self._lock = threading.Lock()
        #: The target that the user named for all inputs.
        self.chosen = self.find(chosen) if chosen else None

    @functools.cached_property
    def schema(self) -> Schema:
        return Schema(self.build.schema())

    @functools.cached_property
    def paths(self) -> dict[str, Path]:
        return self.build.targets()

    @property
    def is_foreign(self) -> bool:
        """Whether the chosen target is not built on our harness, and may take any kind of file."""
        return self.chosen is not None and not self.chosen.is_ours

    def files(self) -> list[Path]:
        """The binaries that a command may run."""
        programs = [path for target in self._described.values() for path in target.programs]
        return [*self.paths.values(), *self._described, *programs, *self.plugins]

    def _path(self, word: str) -> Path:
        built_in = self.paths.get(word.removeprefix(TARGET_PREFIX))
        if built_in or is_executable(Path(word)):
            return built_in or Path(word).absolute()
        if os.sep in word:
            reason = "not an executable file" if os.path.exists(word) else "no such file"
            raise UserError(f"target {word}: {reason}")
        self._need_targets()
        raise UserError(
            f"there is no target {word!r}; {self.build.bin} has {', '.join(self.paths)}"
        )

    def _need_targets(self) -> None:
        if not self.paths:
            raise SetupError(
                f"{self.build.bin} holds no fuzz target; "
                "build them with `cmake --build --preset asan`"
            )

    def find(self, word: str) -> Target:
        """The target of this name, with or without `fuzz_`, or at this path."""
        path = self._path(word)
        with self._lock:
            if path not in self._described:
                self._described[path] = describe(path, self.plugins, self.excuses, self.device)
            return self._described[path]

    def select(self, words: Sequence[str] = ()) -> list[Target]:
        """The named targets and the chosen one; or else all."""
        named = [self.find(word) for word in words] + ([self.chosen] if self.chosen else [])
        if not named:
            self._need_targets()
            named = [self.find(name) for name in self.paths]
        unique = list({target.path: target for target in named}.values())
        if len({target.name for target in unique}) < len(unique):
            raise UserError("two of the targets have the same file name; rename one")
        if self.device.chosen() and not any(target.device.chosen() for target in unique):
            flags = " ".join(self.device.flags())
            raise UserError(f"{flags} is for code that calls libibverbs, and {unique[0]} has none")
        return unique

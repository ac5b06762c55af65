"""Puts function names into the stacks of targets that ran with symbolize=0.

A sanitizer starts a new llvm-symbolizer for each report, which costs ten times as much as the rest
of a crash. We keep one running, and remember its answers.
"""

from __future__ import annotations

import atexit
import functools
import json
import os
import re
import subprocess
import threading
from pathlib import Path
from typing import Any, NamedTuple

from rocefuzz.support import tools
from rocefuzz.support.errors import SetupError
from rocefuzz.support.layout import is_executable

_PLACE = r"\((?P<module>[^\n]+?)\+(?P<offset>0x[0-9a-f]+)\)(?: \(BuildId: \w+\))?"
_FRAME = re.compile(rf"(?P<indent>\s*)#(?P<number>\d+) (?P<pc>0x[0-9a-f]+) +{_PLACE}\s*")
_SUMMARY = re.compile(rf"(?P<head>SUMMARY: \w+: [^(]*){_PLACE}\s*")


class _Symbol(NamedTuple):
    function: str
    place: str
    #: Such as " (line 3 of function)", which bucket ids rest on; empty if it is not known.
    within: str


def find_symbolizer() -> str:
    """The llvm-symbolizer that the user chose, or the one on PATH."""
    chosen = os.environ.get("ASAN_SYMBOLIZER_PATH")
    if not chosen:
        return tools.find_llvm("llvm-symbolizer")
    if not is_executable(Path(chosen)):
        raise SetupError(
            f"ASAN_SYMBOLIZER_PATH names {chosen}, which is not a program; "
            "unset it, or point it at llvm-symbolizer (`apt-get install llvm`)"
        )
    return chosen


class Symbolizer:
    """One llvm-symbolizer process, shared by all threads."""

    def __init__(self) -> None:
        self._program = find_symbolizer()
        self._lock = threading.Lock()
        self._process: subprocess.Popen[str] | None = None
        self._answers: dict[tuple[str, str], list[_Symbol]] = {}
        self._ask(os.devnull, "0x0")  # Shows now, not at the first crash, whether it works.
        atexit.register(self.forget)

    def forget(self) -> None:
        """Drops all that it knows, as is needed after a target was rebuilt."""
        with self._lock:
            if self._process:
                self._process.kill()
                self._process.communicate()
            self._process = None
            self._answers.clear()

    def _start(self) -> subprocess.Popen[str]:
        return subprocess.Popen(
            [self._program, "--inlines", "--demangle", "--output-style=JSON"],
            env={**os.environ, "DEBUGINFOD_URLS": "", "LLVM_SYMBOLIZER_OPTS": ""},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            errors="surrogateescape",
            start_new_session=True,
        )

    def _ask(self, module: str, offset: str) -> list[_Symbol]:
        try:
            # Slurm's SIGTERM reaches it too, while we still have findings to save.
            if self._process is None or self._process.poll() is not None:
                self._process = self._start()
            assert self._process.stdin and self._process.stdout
            question = f'CODE "{module}" {offset}\n'
            os.write(self._process.stdin.fileno(), os.fsencode(question))
            symbols = json.loads(self._process.stdout.readline()).get("Symbol")
        except (OSError, ValueError, AttributeError):
            raise SetupError(
                f"the symbolizer {self._program} does not work; "
                "install llvm-symbolizer with `apt-get install llvm`"
            ) from None
        return [_symbol(fields, f"({module}+{offset})") for fields in symbols or [{}]]

    def _frames(self, module: str, offset: str) -> list[_Symbol]:
        """The function and place of an address, innermost inlined call first."""
        with self._lock:
            if (module, offset) not in self._answers:
                self._answers[module, offset] = self._ask(module, offset)
            return self._answers[module, offset]

    def symbolize(self, log: str) -> str:
        """`log` as the sanitizer would have printed it with a symbolizer.

        Each frame also tells its line within its function.
        """
        lines = []
        number = 0
        for line in log.splitlines():
            if frame := _FRAME.fullmatch(line):
                number = 0 if frame["number"] == "0" else number
                for function, place, within in self._frames(frame["module"], frame["offset"]):
                    name = f"in {function}" if function else ""
                    lines.append(f"{frame['indent']}#{number} {frame['pc']} {name} {place}{within}")
                    number += 1
            elif summary := _SUMMARY.fullmatch(line):
                function, place, _ = self._frames(summary["module"], summary["offset"])[0]
                lines.append(summary["head"] + place + (f" in {function}" if function else ""))
            else:
                lines.append(line)
        return "".join(f"{line}\n" for line in lines)


def _symbol(fields: dict[str, Any], in_module: str) -> _Symbol:
    function, file = fields.get("FunctionName", ""), fields.get("FileName", "")
    line, start = fields.get("Line", 0), fields.get("StartLine", 0)
    if not line and "/" not in file:
        return _Symbol(function, in_module, "")
    place = re.sub(r"(:0)+$", "", f"{os.path.normpath(file)}:{line}:{fields['Column']}")
    known = 0 < start <= line and file == fields["StartFileName"]
    return _Symbol(function, place, f" (line {line - start + 1} of function)" if known else "")


_creating = threading.Lock()


@functools.lru_cache(maxsize=None)
def _instance() -> Symbolizer:
    return Symbolizer()


def shared() -> Symbolizer:
    """The process's symbolizer. Raises SetupError if there is none that works."""
    with _creating:
        return _instance()

"""Demangles C++ and Rust names with llvm-cxxfilt, which is kept running once it is needed."""

from __future__ import annotations

import functools
import os
import re
import subprocess
import threading

from ..support import tools
from ..support.errors import SetupError

MANGLED = re.compile(r"_(?:Z(?:[NLTSZ]|\d|[a-z]{2})|R[NI][a-zA-Z])[\w$.]*", re.ASCII)

_lock = threading.Lock()


@functools.lru_cache(maxsize=None)
def _filter(_owner: int) -> subprocess.Popen[bytes]:
    """One for each process, since a forked reader cannot share its parent's pipes."""
    return subprocess.Popen(
        [tools.find_llvm("llvm-cxxfilt")],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )


def _ask(symbol: str) -> str:
    process = _filter(os.getpid())
    assert process.stdin and process.stdout
    try:
        os.write(process.stdin.fileno(), f"{symbol}\n".encode())
    except BrokenPipeError:
        return ""
    return process.stdout.readline().decode(errors="replace").strip()


def demangled(symbol: str) -> str:
    """The name as the source spells it. One that is damaged stays as it is."""
    with _lock:
        # A signal to the whole job may have ended the tool, and so may a damaged name.
        for question in (symbol, symbol, "main"):
            if answer := _ask(question):
                return answer if question == symbol else symbol
            _filter.cache_clear()
    raise SetupError("llvm-cxxfilt does not work; install it with `apt-get install llvm`")

"""Where a tool is too old or incomplete, the build says which, and what to do."""

import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def refusal(*words, **options):
    result = subprocess.run(["cmake", *words], capture_output=True, text=True, **options)
    assert result.returncode != 0
    return " ".join(result.stderr.split())


@pytest.fixture
def configure(compilers, tmp_path):
    """Configures with a C compiler that is this command."""

    def run(command):
        compiler = tmp_path / "cc"
        compiler.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        compiler.chmod(0o755)
        env = {**os.environ, **compilers, "CC": str(compiler)}
        return refusal("-S", ROOT, "-B", tmp_path / "build", "-G", "Ninja", env=env)

    return run


def test_an_old_cmake(tmp_path):
    script = tmp_path / "old.cmake"
    script.write_text(f'set(CMAKE_VERSION 3.22.1)\ninclude("{ROOT}/CMakeLists.txt")\n')
    message = refusal("-P", script, cwd=ROOT)
    assert "needs CMake 3.25 or later, and this is 3.22.1" in message and "pip install" in message


def test_an_old_clang(configure, compilers):
    message = configure(f"{compilers['CC']} -w -U__clang_major__ -D__clang_major__=13")
    assert "needs clang 14 or later" in message and "is Clang 13." in message
    assert "apt-get install clang-" in message


def test_another_compiler(configure):
    assert "cc is GNU" in configure("gcc")


def test_a_clang_without_its_runtimes(configure, compilers, tmp_path):
    message = configure(f"{compilers['CC']} -resource-dir {tmp_path}")
    assert "has no libFuzzer" in message and "libclang-rt-" in message

"""Targets that are made of commands, and the programs of this folder as rocefuzz-cc builds them."""

import platform
import shlex
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent


@pytest.fixture(autouse=True)
def needs_x86_64():
    if platform.machine() != "x86_64":
        pytest.skip("whole programs are fuzzed only on x86-64")


@pytest.fixture(scope="session")
def plain_cases(build_dir):
    return build_dir / "tests" / "bin" / "whole_cases"


@pytest.fixture(scope="session")
def built_cases(build_dir, tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    compiler = [build_dir / "bin" / "rocefuzz-cc", "-D_GNU_SOURCE"]
    sources = [HERE / "cases.c", HERE / "system.c"]
    subprocess.run([*compiler, *sources, "-libverbs", "-o", folder / "whole_cases"], check=True)
    library = ["-shared", "-fPIC", "-Wl,-z,defs", HERE / "module.c"]
    subprocess.run([*compiler, *library, "-o", folder / "libwhole_module.so"], check=True)
    return folder / "whole_cases"


class Programs:
    """A folder in which a user makes the target fuzz_app, and runs commands on it."""

    def __init__(self, rocefuzz, folder):
        self._rocefuzz, self.folder = rocefuzz, folder

    def run(self, *words, **options):
        return self._rocefuzz(*words, cwd=self.folder, **options)

    def make(self, server, *clients, flags=()):
        named = [word for client in clients for word in ("--client", client)]
        made = self.run("make-target", "-o", "fuzz_app", "--server", server, *named, *flags)
        assert made.returncode == 0, made.stderr

    def make_client(self, program, words, flags=()):
        program = shlex.quote(str(program))
        self.make(f"{program} does-nothing", f"{program} {words}", flags=flags)

    def write(self, name, *steps):
        """Each step is an operation of the workload, and its arguments."""
        lines = [
            f'steps {{ plugin {{ plugin: "workload" operation: "{operation}" '
            f"arguments: {arguments} }} }}\n"
            for operation, *arguments in steps
        ]
        (self.folder / name).write_text("version: 1\n" + "".join(lines))
        return name

    def repro(self, *steps, flags=(), **options):
        name = self.write("a.txtpb", *steps)
        return self.run("repro", "--target", "./fuzz_app", name, *flags, **options)


@pytest.fixture
def programs(rocefuzz, tmp_path):
    (tmp_path / "work").mkdir()
    return Programs(rocefuzz, tmp_path / "work")

"""docs/verbs.md, followed to the letter in a folder outside the tree."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

MANUAL = (Path(__file__).resolve().parents[2] / "docs" / "verbs.md").read_text()
BUILD, FUZZ, PROGRAMS = re.findall(r"```sh\n(.*?)```", MANUAL, re.DOTALL)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("kv")


@pytest.fixture(scope="module")
def shell(build_dir, folder):
    """Runs commands beside the built example, with the clang of the build under test."""
    cache = (build_dir / "CMakeCache.txt").read_text()
    compiler = shutil.which(re.search(r"^CMAKE_C_COMPILER:\w+=(.*)$", cache, re.M)[1])
    env = dict(os.environ, PREFIX=str(folder / "prefix"))

    def run(commands, status=0):
        done = subprocess.run(
            ["bash", "-ec", commands], cwd=folder, env=env, capture_output=True, text=True
        )
        assert (done.returncode == 0) == (status == 0), done.stdout + done.stderr
        return done.stdout

    run(f'cmake --install "{build_dir}" --prefix "$PREFIX"')
    assert "100% tests passed" in run(BUILD.replace("=clang ", f"={compiler} "))
    return run


def briefly(command):
    return f"{command.strip()} --jobs 1 --seed 1 -- -runs=500"


def test_the_example_runs_as_two_programs(shell, folder):
    (folder / "programs.sh").write_text(PROGRAMS)
    assert shell('"$PREFIX/bin/rocefuzz" exec --isolate -- bash programs.sh') == "1=one\n1=one\n"


def test_the_example_is_fuzzed_with_nothing_found(shell):
    assert "Nothing found" in shell(briefly(FUZZ))


def test_the_manuals_mistake_is_found_and_fails_the_replay(shell, folder):
    right, wrong = re.search(r"change `(.*?)` to\s`(.*?)`", MANUAL).groups()
    source = folder / "kv" / "link.c"
    source.write_text(source.read_text().replace(right, wrong))
    shell("cmake --build build --target fuzz_kv; ctest --test-dir build")
    report = shell(briefly(FUZZ).replace("-runs=500", "-runs=20"), status=1)
    assert "misuse-destroy-waits-for-acknowledgement in ibv_destroy_cq" in report
    shell("mkdir -p kv/corpus/kv; cp rocefuzz-out/buckets/*/inputs/* kv/corpus/kv")
    assert "ibv_destroy_cq waits" in shell("ctest --test-dir build --output-on-failure", status=1)

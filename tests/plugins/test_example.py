"""docs/plugins.md, followed to the letter in a folder outside the tree."""

import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
MANUAL = (ROOT / "docs" / "plugins.md").read_text()
COPY, BUILD_AND_FUZZ = re.findall(r"```sh\n(.*?)```", MANUAL, re.DOTALL)
BUILD = BUILD_AND_FUZZ[: BUILD_AND_FUZZ.rindex('"$ROCEFUZZ/build')]
HOOKS = """
static void send_data(struct rf_run *run, void *state, const struct rf_step *step)
{
    if (step->length > 0 && step->data[0] == 0x7f)
        rf_note(run, 0, "magic", NULL, 0);
}
static const struct rf_operation operations[] = {{"send", send_data, .takes_data = true}};
static const struct rf_plugin hooks = {
    RF_PLUGIN_VERSION, "hooks", .operations = operations, .operation_count = 1,
    .observe = observe, .filter = filter, .mutate = mutate};
RF_PLUGIN(hooks)
"""


@pytest.fixture
def shell(build_dir, tmp_path):
    """Runs the manual's commands, with ROCEFUZZ set to a checkout that has the build under test."""
    checkout = tmp_path / "checkout"
    (checkout / "build").mkdir(parents=True)
    (checkout / "build" / "asan").symlink_to(build_dir)
    for folder in ("engine", "examples", "fuzzers"):
        (checkout / folder).symlink_to(ROOT / folder)

    def run(commands):
        return subprocess.run(
            ["bash", "-ec", commands],
            cwd=tmp_path,
            env={**os.environ, "ROCEFUZZ": str(checkout)},
            capture_output=True,
            text=True,
        )

    assert run(COPY).returncode == 0
    return run


def test_the_example_has_under_100_lines():
    assert len((ROOT / "examples" / "ring" / "ring.c").read_text().splitlines()) < 100


def test_the_example_is_fuzzed_with_nothing_found(shell, tmp_path):
    result = shell(BUILD_AND_FUZZ)
    assert result.returncode == 0, result.stdout + result.stderr
    corpus = tmp_path / "rocefuzz-out" / "corpus" / "post_send"
    assert any(b"append" in path.read_bytes() for path in corpus.iterdir())


def test_the_manuals_mistake_is_found(shell, tmp_path):
    right, wrong = re.search(r"Change `(.*?)` to `(.*?)`", MANUAL).groups()
    source = tmp_path / "ring.c"
    assert right in source.read_text()
    source.write_text(source.read_text().replace(right, wrong))
    result = shell(BUILD_AND_FUZZ)
    assert result.returncode == 1, result.stdout + result.stderr
    assert "ring-record-outside-ring" in result.stdout


def test_the_manuals_oracle_and_filter_work(shell, rocefuzz, tmp_path):
    snippets = re.findall(r"```c\n(.*?)```", MANUAL, re.DOTALL)
    (tmp_path / "ring.c").write_text("\n".join(["#include <rocefuzz/plugin.h>", *snippets, HOOKS]))
    built = shell(BUILD)
    assert built.returncode == 0, built.stderr

    def repro(text):
        (tmp_path / "input.txtpb").write_text(f'target: "post_send" {text}')
        return rocefuzz("repro", "input.txtpb", "--trace", "--plugin", "ring.so", cwd=tmp_path)

    large = repro(
        "setup { pair { mtu: MTU_4096 } } steps { post_send { requests { length { mtus: 1 } } } }"
    )
    assert large.returncode == 0 and " a lost " in large.stdout, large.stdout + large.stderr
    overflow = repro("setup { cq_size: 1 consumer: MANUAL } steps { repeat: 2 post_send {} }")
    assert overflow.returncode == 1 and "my-cq-overflows" in overflow.stdout + overflow.stderr

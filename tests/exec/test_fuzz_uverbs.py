"""The seeds of fuzz_uverbs are sound commands, so that mutation starts deep in the layer."""

import os
import subprocess
from pathlib import Path

import pytest

from rocefuzz.support.programs import parse_hex

SEEDS = sorted((Path(__file__).parents[2] / "corpus" / "uverbs" / "seeds").glob("*.hex"))


@pytest.fixture
def failures(build_dir, tmp_path):
    def replay(data):
        (tmp_path / "input").write_bytes(data)
        command = [build_dir / "bin" / "fuzz_uverbs", "-detect_leaks=0", tmp_path / "input"]
        env = dict(os.environ, ROCEFUZZ_EXPLAIN="1")
        done = subprocess.run(command, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return [line.split(": ")[-1] for line in done.stderr.splitlines() if "failed: " in line]

    return replay


@pytest.mark.parametrize("seed", SEEDS, ids=lambda seed: seed.stem)
def test_a_seeds_commands_succeed_unless_it_fails_an_allocation(failures, seed):
    text = seed.read_text()
    expected = ["Cannot allocate memory"] if "an allocation that fails" in text else []
    assert failures(parse_hex(text, seed.name)) == expected


def test_a_command_before_the_context_or_cut_off_is_refused(failures):
    assert failures(bytes.fromhex("01 03 00" "00 00 03 010203")) == ["Invalid argument"] * 2

"""A linker leaves a custom mutator out without a word, so look at what the targets really do."""

import re
import subprocess

import pytest

TARGETS = ["post_send", "completer", "responder", "cm", "storage", "rpc"]


@pytest.mark.parametrize("target", TARGETS)
def test_the_target_grows_programs_from_nothing(build_dir, rocefuzz, tmp_path, target):
    command = [build_dir / "bin" / f"fuzz_{target}", "-runs=100", "-seed=1", tmp_path]
    result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    sequences = re.findall(r"MS: \d+ (\S+)", result.stderr)
    assert {"Custom", "CustomCrossOver"} <= {name for s in sequences for name in s.split("-")}

    largest = max(tmp_path.iterdir(), key=lambda path: path.stat().st_size)
    text = rocefuzz("show", largest).stdout
    assert f'target: "{target}"' in text
    assert text.count("steps {") >= 5

"""Every input that we ship runs on its target with nothing found."""

from pathlib import Path

import pytest

CORPUS = Path(__file__).resolve().parents[2] / "corpus"
FOLDERS = sorted(str(path.relative_to(CORPUS)) for path in CORPUS.glob("*/*") if path.is_dir())


@pytest.mark.parametrize("folder", FOLDERS)
def test_the_inputs_pass(rocefuzz, folder):
    target, kind = folder.split("/")
    result = rocefuzz("repro", "--target", target, CORPUS / folder)
    assert result.returncode != 1, result.stdout + result.stderr
    # A regression input may be one that the target has learnt to refuse.
    others = [line for line in result.stderr.splitlines() if "refuses it" not in line]
    assert result.returncode == 0 or (kind == "regressions" and not others), result.stderr


def test_every_target_has_seeds(build_dir):
    targets = {path.name[len("fuzz_") :] for path in build_dir.glob("bin/fuzz_*")}
    assert targets and {f"{target}/seeds" for target in targets} <= set(FOLDERS)

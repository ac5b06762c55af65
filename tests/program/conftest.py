"""Runs the bare targets, as a fuzzing service would."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "triage"))

from rocefuzz.support.programs import Schema  # noqa: E402


@pytest.fixture(scope="session")
def schema(build_dir):
    return Schema(build_dir / "share" / "rocefuzz" / "program.desc")


@pytest.fixture
def replay(build_dir, schema, tmp_path):
    """Runs programs, as text or bytes, in one process. Keywords are ROCEFUZZ_ variables."""

    def run(target, *programs, flags=(), **variables):
        files = [tmp_path / f"input-{index}" for index in range(len(programs))]
        for file, program in zip(files, programs):
            if isinstance(program, str):
                program = schema.parse_text(program, "the test").SerializeToString()
            file.write_bytes(program)
        settings = {"TRACE": "-", "EXPLAIN": "1", **variables}
        return subprocess.run(
            [build_dir / "bin" / f"fuzz_{target}", "-detect_leaks=0", *flags, *files],
            env={**os.environ, **{f"ROCEFUZZ_{name}": str(v) for name, v in settings.items()}},
            capture_output=True,
            text=True,
            errors="replace",
            cwd=tmp_path,
            timeout=120,
        )

    return run

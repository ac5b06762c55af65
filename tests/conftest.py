"""Fixtures for every test that runs the built product."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
COMMAND_TIMEOUT_SECONDS = 300


def pytest_configure():
    """Tests signal their children, which would inherit what `nohup` or `&` has us ignore."""
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.fixture(scope="session")
def build_dir():
    """The build under test: build/asan, or the folder in ROCEFUZZ_BUILD."""
    folder = Path(os.environ.get("ROCEFUZZ_BUILD", ROOT / "build" / "asan")).resolve()
    if not (folder / "bin" / "rocefuzz").is_file():
        pytest.fail(f"{folder} holds no build; run ci/test, which makes it", pytrace=False)
    return folder


@pytest.fixture(scope="session")
def rocefuzz(build_dir):
    """Runs the command as a user does. Keywords go to subprocess.run."""

    def run(*args, **options):
        defaults = {"capture_output": True, "text": True, "timeout": COMMAND_TIMEOUT_SECONDS}
        command = [str(build_dir / "bin" / "rocefuzz"), *map(str, args)]
        return subprocess.run(command, **{**defaults, **options})

    return run

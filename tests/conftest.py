"""Fixtures for every test that runs the built product."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
COMMAND_TIMEOUT_SECONDS = 300

#: These run programs on the default device of `exec`, which their user's other programs share.
ON_ONE_DEVICE = ("tests/exec/", "tests/export/", "tests/release/test_release.py")
#: The longest come first, so that no worker is left with one of them at the end.
LONGEST = ("tests/packaging/test_oss_fuzz.py", *ON_ONE_DEVICE, "tests/packaging/", "tests/cli/")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Where tests run side by side, a file's tests stay on one worker, for its fixtures."""
    if not hasattr(config, "workerinput"):
        return
    for item in items:
        file = item.nodeid.partition("::")[0]
        item.add_marker(pytest.mark.xdist_group("exec" if file.startswith(ON_ONE_DEVICE) else file))
    items.sort(key=lambda item: [not item.nodeid.startswith(start) for start in LONGEST])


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

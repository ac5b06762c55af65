"""--profile and --interface, for a linked workload."""

import os
import shlex
import subprocess

import pytest

from rocefuzz.support.devices import PROFILES

NO_STEPS = b"\x08\x01"


@pytest.fixture
def target(build_dir):
    return build_dir / "tests" / "bin" / "fuzz_cases"


@pytest.fixture
def run(target, tmp_path):
    (tmp_path / "no-steps").write_bytes(NO_STEPS)

    def run(case, profile, interface=""):
        env = dict(os.environ, VERBS_CASE=case, ROCEFUZZ_EXPLAIN="1")
        env.update(ROCEFUZZ_DEVICE_PROFILE=profile, ROCEFUZZ_INTERFACE=interface)
        words = [target, "-detect_leaks=0", "no-steps"]
        return subprocess.run(words, cwd=tmp_path, env=env, capture_output=True, text=True)

    return run


@pytest.mark.parametrize(
    "profile, interface, seen",
    [
        ("", "", "rxe0 eth0 lid=0 reads=128 gids=0:00:2,1:20:2,"),
        ("ib", "", "mlx5_0 ib0 lid=0x202 reads=16 gids=0:fe:0,"),
        ("mlx5", "p1", "mlx5_0 p1 lid=0 reads=16 gids=0:fe:1,1:fe:2,2:00:1,3:00:2,4:20:1,5:20:2,"),
    ],
)
def test_a_side_sees_the_profiles_device(run, profile, interface, seen):
    assert run("describes-device", profile, interface).stdout == seen


@pytest.mark.parametrize("profile", PROFILES[1:])
@pytest.mark.parametrize("case", ["endpoints", "datagrams"])
def test_the_cm_connects_under_each_profile(run, case, profile):
    done = run(case, profile)
    assert done.returncode == 0 and "rocefuzz:" not in done.stderr, done.stderr


def test_an_unknown_profile_is_refused(run, rocefuzz):
    assert "names no profile" in run("busy", "mlx6").stderr
    assert "none of rxe, mlx5, ib" in rocefuzz("fuzz", "--profile", "mlx6").stderr
    assert "calls libibverbs" in rocefuzz("fuzz", "packet", "--profile", "ib").stderr


def test_a_finding_replays_with_the_profile_that_it_was_found_under(rocefuzz, target, tmp_path):
    def command(*words):
        return rocefuzz(*words, cwd=tmp_path, env=dict(os.environ, VERBS_CASE="expects-ethernet"))

    found = command("fuzz", target, "--profile", "ib", "-j1", "--", "-runs=0")
    (line,) = [line for line in found.stdout.splitlines() if " repro " in line]
    words = shlex.split(line[line.index(" repro ") :], comments=True)
    assert found.returncode == 1 and words[-2:] == ["--profile", "ib"]
    assert command(*words).returncode == 1 and command(*words[:-2]).returncode == 0
    assert command("fuzz", target, "-j1", "--", "-runs=0").returncode == 1

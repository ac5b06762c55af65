"""The steps of action.yml, run as GitHub would run them on a user's project."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml
from github_runner import ROOT, Repository

MANUAL = (ROOT / "docs" / "continuous.md").read_text()
WORKFLOW = yaml.safe_load(re.search(r"```yaml\n(.*?)```", MANUAL, re.S)[1])
DOCUMENTED = {key: str(text) for key, text in WORKFLOW["jobs"]["fuzz"]["steps"][1]["with"].items()}
#: More runs than the shipped corpus takes, so that the search adds inputs of its own.
BRIEFLY = "--jobs 1 --seed 1 -- -runs=250 -entropic_scale_per_exec_time=0"
REPORT = "==1==ERROR: AddressSanitizer: heap-use-after-free on address 0x1 at pc 0x1"


@pytest.fixture(scope="module")
def prefix(build_dir, tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    subprocess.check_output(["cmake", "--install", build_dir, "--prefix", folder])
    return folder


@pytest.fixture
def repository(compilers, tmp_path):
    clang = Path(compilers["CC"]).resolve().parent
    return Repository(tmp_path, {"PATH": f"{clang}:{os.environ['PATH']}", "CC": "gcc"})


def test_a_bug_opens_an_alert_until_it_is_muted_or_fixed(repository, prefix):
    workspace = repository.workspace
    shutil.copytree(ROOT / "examples" / "kv", workspace, dirs_exist_ok=True)
    right = (workspace / "link.c").read_text()
    wrong = right.replace("ibv_ack_cq_events(cq, 1)", "ibv_ack_cq_events(link->recv_cq, 1)")
    folder = workspace / "rocefuzz-out" / "fuzz"

    def job(**inputs):
        return repository.job(prefix, **DOCUMENTED, options=BRIEFLY, **inputs)

    def state():
        return json.loads((folder / "buckets" / bucket / "bucket.json").read_text())["state"]

    clean = job()
    corpus = set(folder.glob("corpus/kv/*"))
    assert not clean.failed and corpus, clean.log

    (workspace / "link.c").write_text(wrong)
    found = job()
    assert found.failed and len(found.alerts) == 1, found.log
    alerts = {
        alert["partialFingerprints"]["primaryLocationLineHash"]: alert
        for alert in found.alerts["rocefuzz-fuzz"]
    }
    bucket, alert = min(alerts.items())
    assert alert["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] == "link.c"
    assert bucket in found.summary and bucket in (workspace / found.outputs["report"]).read_text()
    assert {"report.html", f"buckets/{bucket}/minimized"} <= found.artifacts["rocefuzz-fuzz"]
    replay = alert["message"]["text"].partition("To replay it: ")[2]
    replayed = subprocess.run(
        replay, shell=True, cwd=workspace, env=repository.env, capture_output=True, text=True
    )
    assert bucket in replayed.stdout

    (workspace / "my mutes.txt").write_text("\r\n".join(alerts))
    muted = job(mutes="my mutes.txt")
    # The search may reach the mistake through a further caller, which is a new bucket.
    further = {alert["properties"]["bucket"] for alert in muted.alerts["rocefuzz-fuzz"]}
    assert further.isdisjoint(alerts) and muted.failed == bool(further), muted.log
    assert state() == "known"

    (workspace / "link.c").write_text(right)
    fixed = job()
    assert not fixed.failed and fixed.alerts == {"rocefuzz-fuzz": []}, fixed.log
    assert state() == "fixed" and set(folder.glob("corpus/kv/*")) >= corpus


def test_it_installs_rocefuzz_and_runs_tests_on_the_device(repository, build_dir, tmp_path):
    """Only the configuration is real here: the build under test stands in for a second one."""
    cmake = tmp_path / "cmake"
    real = shutil.which("cmake")
    cmake.write_text(
        '#!/bin/sh\ncase $1 in\n--build) test -f "$2/build.ninja" ;;\n'
        f'--install) test -f "$2/build.ninja" && "{real}" "$1" "{build_dir}" "$3" "$4" ;;\n'
        f'*) "{real}" "$@" ;;\nesac\n'
    )
    cmake.chmod(0o755)
    repository.env["PATH"] = f"{tmp_path}:{repository.env['PATH']}"
    job = repository.job(
        None, build="pkg-config --exists rocefuzz", exec="ibv_devices", options="--isolate"
    )
    assert not job.failed and "rxe0" in job.log, job.log
    assert job.alerts == {"rocefuzz-fuzz": []} and repository.cache == {}
    assert job.artifacts == {"rocefuzz-fuzz": {"exec.log", "report.html", "report.sarif"}}
    assert Path(shutil.which("rocefuzz", path=repository.env["PATH"])).is_relative_to(tmp_path)


def test_a_report_from_the_tests_is_an_alert_and_their_output_stays_text(repository, prefix):
    commands = f"echo '::warning::obeyed'\necho '{REPORT}' >/dev/stderr\nfalse | cat\necho on"
    job = repository.job(prefix, exec=commands, options="--isolate")
    assert job.failed and "\non\n" not in job.log
    assert [alert["ruleId"] for alert in job.alerts["rocefuzz-fuzz"]] == ["heap-use-after-free"]
    assert "::warning::obeyed" in job.log and all("obeyed" not in line for line in job.commands)


def test_a_server_that_the_tests_leave_behind_does_not_hold_the_job(repository, prefix):
    os.mkfifo(fifo := repository.workspace / "fifo")
    job = repository.job(prefix, exec="cat fifo &", options="--isolate", upload_sarif="False")
    fifo.write_text("")
    assert not job.failed and job.alerts == {}, job.log


@pytest.mark.parametrize(
    "inputs, cause",
    [
        ({}, "Give either"),
        ({"targets": "cm", "exec": "true"}, "Give either"),
        ({"targets": "cm", "seconds": "10m"}, "`seconds` is '10m'"),
        ({"targets": "cm", "upload_sarif": "no"}, "`upload-sarif` is 'no'"),
        ({"targets": "'cm"}, "`targets` cannot be split"),
        ({"targets": "--slurm"}, "flags go in `options`"),
        ({"targets": "cm", "build": "false\ntrue"}, "`build` failed"),
        ({"targets": "build/fuzz_*"}, "matches no executable"),
        ({"targets": "$(touch${IFS}ran);touch ran"}, "`rocefuzz fuzz` failed"),
        ({"exec": "exit 3", "options": "--isolate"}, "failed with status 3"),
    ],
)
def test_a_broken_job_names_its_cause_and_closes_no_alert(repository, prefix, inputs, cause):
    job = repository.job(prefix, **inputs)
    (error,) = job.commands
    assert job.failed and cause in error
    assert job.alerts == {} and not (repository.workspace / "ran").exists()


def test_each_cell_of_a_matrix_and_each_use_in_a_job_has_a_name_of_its_own(repository, prefix):
    def folder(**options):
        return repository.job(prefix, targets="cm", build="false", **options).outputs["folder"]

    names = [folder(matrix={"os": text}) for text in ("a-1.0", "c++", "c+-", "../\nname=x")]
    assert names[0] == "rocefuzz-out/fuzz-a-1.0" and len(set(names)) == len(names)
    assert all(
        re.fullmatch(r"rocefuzz-out/\w[\w.-]*", name) for name in [*names, folder(name="..")]
    )
    again = repository.job(prefix, targets="cm", name="..", temp=repository.temp)
    assert again.failed and "give each use a `name`" in again.log

"""The rules that ClusterFuzzLite, OSS-Fuzz and GitHub set for our workflows and project files."""

import re
import subprocess
from dataclasses import dataclass

import pytest
import yaml
from github_runner import ROOT, evaluate, fill

PROJECTS = ["ci/oss-fuzz", "examples/kv/oss-fuzz"]
WORKFLOWS = {
    path.name: yaml.safe_load(path.read_text()) for path in ROOT.glob(".github/workflows/*.yml")
}
SANITIZERS = set(yaml.safe_load((ROOT / "ci/oss-fuzz/project.yaml").read_text())["sanitizers"])
#: YAML 1.1 reads the key `on` as a truth value.
ON = True


@dataclass
class Run:
    """One run of a workflow. Each job is the arguments of its steps, by their actions' names."""

    event: str
    workflow: dict
    jobs: list

    def arguments(self, action):
        return [job[action] for job in self.jobs if action in job]


def steps_of(inputs):
    called = WORKFLOWS["fuzz.yml"]
    declared = called[ON]["workflow_call"]["inputs"]
    contexts = {
        "inputs": {name: inputs.get(name, declared[name].get("default")) for name in declared}
    }
    return {
        re.search(r"([\w-]+)@", step["uses"])[1]: {
            name: fill(text, contexts) for name, text in step["with"].items()
        }
        for step in called["jobs"]["fuzz"]["steps"]
        if evaluate(step.get("if", "always()").replace("failure()", "always()"), contexts)
    }


def runs_of(workflow):
    for event, settings in workflow[ON].items():
        for schedule in settings if event == "schedule" else [{}]:
            jobs = []
            for job in workflow["jobs"].values():
                if job.get("uses") != "./.github/workflows/fuzz.yml":
                    continue
                for cell in job.get("strategy", {}).get("matrix", {}).get("sanitizer", [None]):
                    github = {"event": {"schedule": schedule.get("cron")}}
                    contexts = {"matrix": {"sanitizer": cell}, "github": github}
                    inputs = {name: fill(text, contexts) for name, text in job["with"].items()}
                    jobs.append(steps_of(inputs))
            if jobs:
                yield Run(event, workflow, jobs)


RUNS = [run for workflow in WORKFLOWS.values() for run in runs_of(workflow)]


def sanitizers(event, action, name, value):
    """Those of the steps that have this argument."""
    steps = (step for run in RUNS if run.event == event for step in run.arguments(action))
    return {step["sanitizer"] for step in steps if step[name] == value}


def test_the_checkout_comes_first_since_it_names_the_system():
    assert {next(iter(job)) for run in RUNS for job in run.jobs} == {"checkout"}


@pytest.mark.parametrize("folder", [".clusterfuzzlite", *PROJECTS])
def test_targets_run_on_the_system_that_builds_them(folder):
    system = yaml.safe_load((ROOT / folder / "project.yaml").read_text())["base_os_version"]
    assert re.findall(r"(?m)^FROM \S+:(\S+)", (ROOT / folder / "Dockerfile").read_text()) == [
        system
    ]


def test_a_corpus_is_uploaded_by_one_job_of_a_run_and_one_run_at_a_time():
    groups = set()
    for run in RUNS:
        if any(step["mode"] in ("batch", "prune") for step in run.arguments("run_fuzzers")):
            assert len(run.jobs) == 1
            groups.add(run.workflow["concurrency"])
    assert len(groups) == 1
    assert sanitizers("schedule", "run_fuzzers", "mode", "batch") == SANITIZERS


def test_each_job_of_a_run_keeps_its_crashes_under_a_name_of_its_own():
    for run in RUNS:
        assert len({step["name"] for step in run.arguments("upload-artifact")}) == len(run.jobs)


def test_a_pull_request_has_a_stored_build_to_compare_with_under_each_sanitizer():
    assert sanitizers("pull_request", "run_fuzzers", "mode", "code-change") == SANITIZERS
    assert sanitizers("push", "build_fuzzers", "upload-build", "true") == SANITIZERS


@pytest.mark.parametrize("files", PROJECTS)
def test_the_manuals_submission_keeps_the_header_that_oss_fuzz_generates(files, tmp_path):
    manual = (ROOT / "docs" / "continuous.md").read_text()
    _, commands = re.search(
        r"```sh\n(python3 infra/helper.py .*?)\n(.*?)```", manual, re.S
    ).groups()
    project = tmp_path / "projects" / "mine"
    project.mkdir(parents=True)
    (project / "Dockerfile").write_text("# Their header\n\nFROM their-image\nRUN their-example\n")
    (project / "build.sh").write_text("# Their header\n")
    (project / "project.yaml").write_text("language: c\nmain_repo: somewhere\n")
    variables = f"NAME=mine FILES='{ROOT / files}'"
    subprocess.run(["bash", "-euc", f"{variables}\n{commands}"], cwd=tmp_path, check=True)

    assert {path.name for path in project.iterdir()} == {"Dockerfile", "project.yaml"}
    ours = (ROOT / files / "Dockerfile").read_text()
    assert (project / "Dockerfile").read_text() == f"# Their header\n\n{ours}"
    settings = (project / "project.yaml").read_text()
    expected = {
        **yaml.safe_load((ROOT / files / "project.yaml").read_text()),
        "main_repo": "somewhere",
    }
    assert yaml.safe_load(settings) == expected and settings.count("language:") == 1

"""As much of GitHub's runner as action.yml and our workflows need."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import yaml

ROOT = Path(__file__).resolve().parents[2]
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())


def evaluate(expression, contexts):
    """GitHub's && and || give an operand, as Python's do."""

    def translate(token):
        word = token[0]
        if word.startswith("'") or word.endswith("("):
            return word
        if word in ("&&", "||"):
            return {"&&": " and ", "||": " or "}[word]
        value = contexts
        for key in word.split("."):
            value = (value or {}).get(key)
        return repr(value)

    source = re.sub(r"'[^']*'|&&|\|\||[A-Za-z][\w.-]*\(?", translate, " ".join(expression.split()))
    return eval(source, {"always": lambda: True, "toJSON": json.dumps})


def fill(text, contexts):
    def value(match):
        result = evaluate(match[1], contexts)
        return json.dumps(result) if isinstance(result, bool) else str(result or "")

    return re.sub(r"\$\{\{(.*?)\}\}", value, str(text), flags=re.S)


@dataclass
class Job:
    """What one use of the Action did."""

    failed: bool = False
    log: str = ""
    summary: str = ""
    outputs: dict = field(default_factory=dict)
    #: The files of each artifact.
    artifacts: dict = field(default_factory=dict)
    #: The results of each category that was uploaded.
    alerts: dict = field(default_factory=dict)

    @property
    def commands(self):
        """The lines of the log that the runner would obey."""
        heard = re.sub(r"(?ms)^::stop-commands::(\w+)$.*?^::\1::$", "", self.log)
        return re.findall(r"(?m)^\s*(::.*)", heard)


class Repository:
    """Runs the Action in a workspace. Its cache lasts from job to job."""

    def __init__(self, folder, env):
        self.folder, self.env = folder, {**os.environ, **env}
        self.workspace = folder / "work space"
        self.workspace.mkdir()
        self.cache = {}
        self.runs = 0

    def job(self, prefix, matrix=None, temp=None, **inputs):
        """With a `prefix`, rocefuzz is installed already, as by an earlier step."""
        self.runs += 1
        self.temp = temp or Path(tempfile.mkdtemp(dir=self.folder))
        if prefix and not temp:
            (self.temp / "rocefuzz").mkdir()
            (self.temp / "rocefuzz" / "prefix").symlink_to(prefix)
        shutil.rmtree(self.workspace / "rocefuzz-out", ignore_errors=True)
        given = {name.replace("_", "-"): value for name, value in inputs.items()}
        assert given.keys() <= ACTION["inputs"].keys()
        defaults = {name: spec["default"] for name, spec in ACTION["inputs"].items()}
        contexts = {
            "inputs": {**defaults, **given},
            "matrix": matrix,
            "github": {"run_id": self.runs, "run_attempt": 1},
            "steps": {},
        }
        job = Job()
        for step in ACTION["runs"]["steps"]:
            condition = step.get("if", "always()")
            if job.failed and "always()" not in step.get("if", ""):
                continue
            if not evaluate(condition, contexts):
                continue
            if "run" in step:
                contexts["steps"][step.get("id")] = {"outputs": self.run(step, contexts, job)}
            else:
                arguments = {name: fill(text, contexts) for name, text in step["with"].items()}
                self.use(step["uses"].partition("@")[0], arguments, job)
        job.outputs = {key: fill(out["value"], contexts) for key, out in ACTION["outputs"].items()}
        return job

    def run(self, step, contexts, job):
        files = {name: self.temp / name for name in ("OUTPUT", "PATH", "STEP_SUMMARY")}
        for path in files.values():
            path.write_text("")
        env = {
            **self.env,
            **{f"GITHUB_{name}": str(path) for name, path in files.items()},
            **{name: fill(text, contexts) for name, text in step.get("env", {}).items()},
            "GITHUB_ACTION_PATH": str(ROOT),
            "GITHUB_JOB": "fuzz",
            "RUNNER_TEMP": str(self.temp),
        }
        result = subprocess.run(
            [step["shell"], "-eo", "pipefail", "-c", fill(step["run"], contexts)],
            cwd=self.workspace,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=600,
        )
        job.failed |= result.returncode != 0
        job.log += result.stdout
        job.summary += files["STEP_SUMMARY"].read_text()
        for folder in files["PATH"].read_text().splitlines():
            self.env["PATH"] = f"{folder}:{self.env['PATH']}"
        return dict(line.split("=", 1) for line in files["OUTPUT"].read_text().splitlines())

    def use(self, action, arguments, job):
        path = self.workspace / (arguments.get("path") or arguments["sarif_file"])
        if action == "actions/cache/restore":
            keys = [key for key in self.cache if key.startswith(arguments["restore-keys"])]
            if keys:
                shutil.copytree(self.cache[keys[-1]], path)
        elif action == "actions/cache/save":
            assert arguments["key"] not in self.cache
            self.cache[arguments["key"]] = shutil.copytree(path, self.temp / "cache")
        elif action == "actions/upload-artifact":
            files = {str(file.relative_to(path)) for file in path.rglob("*") if file.is_file()}
            job.artifacts[arguments["name"]] = files
        else:
            assert action == "github/codeql-action/upload-sarif"
            job.alerts[arguments["category"]] = json.loads(path.read_text())["runs"][0]["results"]

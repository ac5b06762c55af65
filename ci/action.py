"""The logic of the GitHub Action, whose steps are in action.yml.

`prepare` checks the inputs and installs rocefuzz. `run` builds the user's project, and then fuzzes
it or runs its tests. Both start in the workspace, and need only Python's standard library.
"""

from __future__ import annotations

import contextlib
import glob
import hashlib
import json
import os
import re
import secrets
import select
import shlex
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Iterator, Sequence, Union

Word = Union[str, Path]

SOURCE = Path(__file__).resolve().parents[1]
BASH = ["bash", "-e", "-o", "pipefail", "-c"]
NOTHING_FOUND, FOUND, BROKEN = 0, 1, 2
MAX_NAME_LENGTH = 80


class Broken(Exception):
    """The job cannot go on; the message says why."""


@dataclass(frozen=True)
class Inputs:
    build: str
    targets: list[str]
    seconds: str
    exec: str
    options: list[str]
    #: `--mutes=FILE`, or nothing.
    mutes: list[str]
    name: str
    upload_sarif: bool

    @property
    def folder(self) -> Path:
        return Path("rocefuzz-out", self.name)

    @property
    def report(self) -> Path:
        return self.folder / "report.html"

    @property
    def sarif(self) -> Path:
        return self.folder / "report.sarif"


def split(name: str, text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise Broken(f"The input `{name}` cannot be split into words: {error}") from None


def safe_name(text: str) -> str:
    """A name fit for a folder, an artifact and a cache key. Different texts get different ones."""
    name = re.sub(r"^\W+|[^\w.-]+", "_", text, flags=re.ASCII)[:MAX_NAME_LENGTH]
    return name if name == text else f"{name}-{hashlib.sha256(text.encode()).hexdigest()[:8]}"


def read_inputs() -> Inputs:
    given = json.loads(os.environ.pop("ROCEFUZZ_INPUTS"))
    text = {name: value.strip() for name, value in given.items()}
    matrix = json.loads(os.environ.pop("ROCEFUZZ_MATRIX")) or {}
    job = "-".join([os.environ["GITHUB_JOB"], *map(str, matrix.values())])
    targets = split("targets", text["targets"])
    if bool(targets) == bool(text["exec"]):
        raise Broken("Give either the input `targets` or the input `exec`")
    if any(target.startswith("-") for target in targets):
        raise Broken("The input `targets` holds a flag; flags go in `options`")
    if not re.fullmatch(r"0*[1-9][0-9]*", text["seconds"]):
        raise Broken(f"The input `seconds` is {text['seconds']!r}, not a whole number above 0")
    if text["upload-sarif"].lower() not in ("true", "false"):
        raise Broken(f"The input `upload-sarif` is {text['upload-sarif']!r}, not true or false")
    return Inputs(
        build=text["build"],
        targets=targets,
        seconds=text["seconds"],
        exec=text["exec"],
        options=split("options", text["options"]),
        mutes=[f"--mutes={text['mutes']}"] if text["mutes"] else [],
        name=safe_name(text["name"] or job),
        upload_sarif=text["upload-sarif"].lower() == "true",
    )


def tell_runner(variable: str, text: str) -> None:
    """Appends to one of the files through which a step talks to GitHub's runner."""
    with open(os.environ[variable], "a", encoding="utf-8") as file:
        print(text, file=file)


def set_output(name: str, value: Word) -> None:
    tell_runner("GITHUB_OUTPUT", f"{name}={value}")


def scratch() -> Path:
    """Our folder outside the workspace. It lasts as long as the job."""
    return Path(os.environ["RUNNER_TEMP"], "rocefuzz")


def prefix() -> Path:
    return scratch() / "prefix"


def must(command: Sequence[Word], what: str, env: dict[str, str] | None = None) -> None:
    if status := subprocess.run(command, env=env).returncode:
        raise Broken(f"{what} failed with status {status}")


def install() -> None:
    build = scratch() / "build"
    configure = ["--preset=asan", "-DROCEFUZZ_TESTS=OFF", "-DCMAKE_INSTALL_MESSAGE=NEVER"]
    must(["cmake", "-S", SOURCE, "-B", build, *configure], "Configuring rocefuzz")
    must(["cmake", "--build", build], "Building rocefuzz")
    must(["cmake", "--install", build, "--prefix", prefix()], "Installing rocefuzz")


def prepare(inputs: Inputs) -> int:
    try:
        (scratch() / "names" / inputs.name).mkdir(parents=True)
    except FileExistsError:
        raise Broken("This job uses the Action more than once: give each use a `name`") from None
    if not prefix().exists():
        install()
    tell_runner("GITHUB_PATH", str(prefix() / "bin"))
    set_output("name", inputs.name)
    set_output("folder", inputs.folder)
    # Findings in a log cannot be replayed, so a campaign that kept them would never close them.
    set_output("cache", f"rocefuzz/{inputs.name}/" if inputs.targets else "")
    set_output("alerts", "true" if inputs.upload_sarif else "")
    return NOTHING_FOUND


def build_project(inputs: Inputs) -> None:
    env = dict(os.environ)
    for variable, folder in ("CMAKE_PREFIX_PATH", "."), ("PKG_CONFIG_PATH", "lib/pkgconfig"):
        env[variable] = os.pathsep.join(filter(None, [str(prefix() / folder), env.get(variable)]))
    if inputs.targets:
        env.update(CC="clang", CXX="clang++")
    must([*BASH, inputs.build], "The input `build`", env)


def find_targets(word: str) -> list[str]:
    """A pattern stands for executable files only: a build leaves others of like names."""
    if glob.escape(word) == word or os.path.exists(word):
        return [word]
    paths = sorted(glob.glob(word, recursive=True))
    found = [path for path in paths if os.path.isfile(path) and os.access(path, os.X_OK)]
    if not found:
        raise Broken(f"The pattern {word} in `targets` matches no executable file")
    return [os.path.join(os.curdir, path) for path in found]


@contextlib.contextmanager
def as_plain_text() -> Iterator[None]:
    """Keeps the runner from taking what the code under test prints for a command."""
    token = secrets.token_hex()
    print(f"::stop-commands::{token}", flush=True)
    try:
        yield
    finally:
        print(f"\n::{token}::", flush=True)


def rocefuzz(*words: Word) -> list[Word]:
    return [prefix() / "bin" / "rocefuzz", *words]


def run_and_summarize(command: Sequence[Word], inputs: Inputs) -> int:
    """Shows the command's table in the log, and as a block of code in the job's summary."""
    result = subprocess.run(command, stdout=subprocess.PIPE, encoding="utf-8", errors="replace")
    print(result.stdout, end="", flush=True)
    table = textwrap.indent(result.stdout, "    ")
    tell_runner("GITHUB_STEP_SUMMARY", f"### rocefuzz: `{inputs.name}`\n\n{table}")
    return result.returncode


def run_and_log(command: Sequence[Word], log: IO[bytes]) -> int:
    """Copies the command's output until it ends. A server that it leaves may keep the pipe open."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        assert process.stdout
        while True:
            running = process.poll() is None
            if select.select([process.stdout], [], [], 0.1 if running else 0)[0]:
                data = os.read(process.stdout.fileno(), 1 << 16)
                if not data:
                    break
                for file in log, sys.stdout.buffer:
                    file.write(data)
                    file.flush()
            elif not running:
                break
    return process.returncode


def fuzz(inputs: Inputs) -> int:
    targets = [target for word in inputs.targets for target in find_targets(word)]
    campaign = [f"--out={inputs.folder}", *inputs.mutes]
    command = rocefuzz("fuzz", *targets, f"--time={inputs.seconds}", *campaign, *inputs.options)
    status = run_and_summarize(command, inputs)
    if inputs.report.exists():
        set_output("report", inputs.report)
    if status not in (NOTHING_FOUND, FOUND):
        raise Broken(f"`rocefuzz fuzz` failed with status {status}; its message is above")
    must(rocefuzz("buckets", *campaign, "--sarif", inputs.sarif), "Writing the SARIF")
    set_output("sarif", inputs.sarif)
    return status


def run_tests(inputs: Inputs) -> int:
    inputs.folder.mkdir(parents=True, exist_ok=True)
    log = inputs.folder / "exec.log"
    with log.open("wb") as file:
        status = run_and_log(rocefuzz("exec", *inputs.options, "--", *BASH, inputs.exec), file)
    triage = rocefuzz("triage", log, "--html", inputs.report, "--sarif", inputs.sarif)
    if run_and_summarize([*triage, *inputs.mutes], inputs):
        raise Broken("`rocefuzz triage` failed; its message is above")
    set_output("report", inputs.report)
    # An empty list would close every alert, though the tests may not have run at all.
    if status and not json.loads(inputs.sarif.read_bytes())["runs"][0]["results"]:
        raise Broken(
            f"The input `exec` failed with status {status}, and its output holds no report that "
            "would open an alert. If it runs ctest, add -V"
        )
    set_output("sarif", inputs.sarif)
    return FOUND if status else NOTHING_FOUND


def run(inputs: Inputs) -> int:
    for restored in inputs.report, inputs.sarif:
        restored.unlink(missing_ok=True)
    build_project(inputs)
    with as_plain_text():
        status = fuzz(inputs) if inputs.targets else run_tests(inputs)
    if status == FOUND:
        print_error(f"There are findings: see the summary, and the artifact rocefuzz-{inputs.name}")
    return status


def print_error(message: str) -> None:
    escaped = message.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")
    print(f"::error title=rocefuzz::{escaped}")


def main() -> int:
    try:
        return {"prepare": prepare, "run": run}[sys.argv[1]](read_inputs())
    except Broken as error:
        print_error(str(error))
        return BROKEN


if __name__ == "__main__":
    sys.exit(main())

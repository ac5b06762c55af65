"""docs/tutorial.md, followed to the letter in a folder outside the tree."""

import os
import re
import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BLOCKS = re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL)
SHOWN_FOLDER = "/tmp/hello"
LEFT_OUT = "..."
#: The lines that differ between machines do so in addresses, frame numbers and the target's name.
VARYING = r"0x[0-9a-f]{9,}|(?<=^    #)\d+|(?<=hello-)[0-9a-f]{6}"
#: A summary also counts runs and seconds.
VARYING_IN_A_SUMMARY = VARYING + r"|(?<= )[\d:]+(?= |$)"


def pattern(line, varying):
    parts = re.split(varying, line.removesuffix(LEFT_OUT).rstrip())
    text = r"\S+".join(r"\s+".join(map(re.escape, re.split(" +", part))) for part in parts)
    return text + (".*" if line.endswith(LEFT_OUT) else "")


def assert_shown(shown, output, varying):
    lines = iter(output.splitlines())
    for line in shown.splitlines():
        if line != LEFT_OUT:
            wanted = pattern(line, varying)
            assert any(re.fullmatch(wanted, real) for real in lines), f"{line}\nnot in:\n{output}"


def apply_diff(diff, source):
    old, new = (
        "".join(line[1:] for line in diff.splitlines(keepends=True) if line[0] != other)
        for other in "+-"
    )
    assert source.read_text().count(old) == 1
    source.write_text(source.read_text().replace(old, new))


def use_the_shown_input(shown, folder, env):
    """Many faults reach the mistake. The page goes on with one of them, and so do we."""
    (found,) = folder.glob("rocefuzz-out/buckets/*/minimized.txtpb")
    assert "steps {" in found.read_text()
    found.write_text(shown)
    replay = ["rocefuzz", "repro", found, "--target", *folder.glob("rocefuzz-out/targets/*")]
    assert found.with_name("report.txt").read_text().startswith("In the client: ")
    found.with_name("report.txt").write_bytes(
        subprocess.run(replay, env=env, capture_output=True).stderr
    )


def test_the_tutorial_does_what_it_shows(build_dir, tmp_path):
    source = Path(shutil.copy(ROOT / "examples/tutorial/hello.c", tmp_path))
    env = dict(os.environ, PATH=f"{build_dir / 'bin'}{os.pathsep}{os.environ['PATH']}")
    statuses = iter([0, 0, 1, 0, 0, 1, 1, 0, 0])
    for kind, text in BLOCKS:
        if kind == "sh":
            done = subprocess.run(
                ["bash", "-ec", text], cwd=tmp_path, env=env, capture_output=True, text=True
            )
            assert done.returncode == next(statuses), text + done.stdout + done.stderr
            varying = VARYING_IN_A_SUMMARY if text.startswith("rocefuzz fuzz") else VARYING
        elif kind == "diff":
            apply_diff(text, source)
        elif kind == "textproto":
            use_the_shown_input(text, tmp_path, env)
        else:
            assert_shown(text, done.stdout.replace(str(tmp_path), SHOWN_FOLDER), varying)
    assert next(statuses, None) is None

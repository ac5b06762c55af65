import json
import os
import subprocess

import pytest


@pytest.fixture
def judge(build_dir, tmp_path):
    """The names of a capture's findings, notes and reasons for not judging.

    It calls the reader without the Python command, which would take most of the time.
    """

    def run(content):
        file = tmp_path / "judged.pcap"
        file.write_bytes(content)
        command = [build_dir / "bin" / "rocefuzz-capture", "check", file, "4791"]
        env = {**os.environ, "ASAN_OPTIONS": "detect_leaks=0"}
        output = subprocess.run(command, capture_output=True, check=True, env=env).stdout
        names = {"finding": set(), "note": set(), "unjudged": set()}
        for record in map(json.loads, output.splitlines()):
            assert not record.get("error")
            if record["record"] in names:
                names[record["record"]].add(record.get("check") or record["name"])
        return names

    return run

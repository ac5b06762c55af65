"""libFuzzer looks for leaks after each run that frees less than it allocates, but not for ever."""

import re
import subprocess

from rocefuzz.support.programs import Schema

STEP = 'steps {{ plugin {{ plugin: "workload" operation: "{}" {} }} }}\n'


def test_a_side_that_is_killed_in_a_library_call_leaves_no_block(build_dir, tmp_path):
    schema = Schema(build_dir / "share" / "rocefuzz" / "program.desc")
    inputs = [tmp_path / str(after) for after in range(60)]
    for after, path in enumerate(inputs):
        text = STEP.format("kill", f"arguments: [1, {after}]") + STEP.format("start", "")
        path.write_bytes(schema.parse_text(text, "text").SerializeToString())
    # The thread that watches the size would allocate while the first inputs run, and be traced too.
    command = [build_dir / "bin" / "fuzz_kv", "-trace_malloc=1", "-rss_limit_mb=0", *inputs * 2]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    counts = re.findall(r"MallocFreeTracer: STOP (\d+) (\d+)", log)[-len(inputs) :]
    assert len(set(counts)) > 5 and all(made == freed for made, freed in counts)

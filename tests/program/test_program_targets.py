"""A bare target: bad input, limits, its environment variables, and plugins that cannot load."""

import json
import random
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SEND = "steps { post_send {} }"
BROKEN_SETUP = 2


def varint(value):
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + varint(value >> 7)


def field(number, content):
    return varint(number << 3 | 2) + varint(len(content)) + content


def number(field_number, value):
    return varint(field_number << 3) + varint(value)


STEPS, POST_SEND, REQUESTS, OPERATION = 4, 3, 2, 1


@pytest.mark.parametrize(
    "program, cause",
    [
        (b"\xff\xff\xff", "not a program"),
        (field(STEPS, field(POST_SEND, b""))[:-1], "cut off"),
        ("version: 2", "format version 2"),
        ("steps {}" * 1025, "1025 steps, and the limit is 1024"),
        (field(15, bytes(70000)), "the limit is 65536"),
        (field(STEPS, field(POST_SEND, field(REQUESTS, b"") * 30000)), "decodes to more"),
        ('steps {} steps { plugin { plugin: "no\\033ne" } }', "step 1 needs the plugin 'no?ne'"),
    ],
    ids=["garbage", "cut", "version", "steps", "bytes", "decoded", "plugin"],
)
def test_a_refused_input_runs_nothing_and_names_the_cause(replay, program, cause):
    result = replay("post_send", program)
    assert (result.returncode, result.stdout) == (0, "")
    assert "rocefuzz: refused: " in result.stderr and cause in result.stderr


def test_the_empty_input_runs_nothing(replay):
    result = replay("post_send", b"")
    assert (result.returncode, result.stdout) == (0, "") and "rocefuzz:" not in result.stderr


def test_unknown_fields_steps_and_enum_values_are_passed_over(replay):
    request = field(REQUESTS, number(OPERATION, 2**64 - 7) + number(900, 1))
    program = field(STEPS, field(999, b"new")) + field(STEPS, field(POST_SEND, request))
    result = replay("post_send", program + number(77, 1))
    assert result.returncode == 0 and "step 1 post_send" in result.stdout
    assert " a complete " in result.stdout


def test_damaged_programs_never_crash_a_target(replay, schema):
    generator = random.Random(1)
    inputs = []
    for seed in sorted(ROOT.glob("corpus/*/seeds/*.txtpb")):
        data = schema.parse_text(seed.read_text(), seed.name).SerializeToString()
        for _ in range(10):
            damaged = bytearray(data)
            damaged[generator.randrange(len(data))] = generator.randrange(128)
            inputs.append(bytes(damaged))
        inputs.append(data[: generator.randrange(len(data))])
    result = replay("responder", *inputs, TRACE="")
    assert result.returncode == 0, result.stderr[-4000:]
    assert 0 < result.stderr.count("rocefuzz: refused") < len(inputs)


@pytest.mark.parametrize(
    "program, limit",
    [
        ("steps { query {} repeat: 64 }" * 300, "work"),
        (
            "setup { region_length { bytes: 200000 } pair { mtu: MTU_4096 } }"
            + "steps { post_send { requests { operation: WRITE length { mtus: 40 } } } }" * 20,
            "bytes moved",
        ),
        ("steps { wait { time { ms: 4000000000 } } }", "virtual time"),
    ],
    ids=["work", "bytes", "time"],
)
def test_a_run_is_cut_short_at_a_limit(replay, program, limit):
    result = replay("post_send", program + "steps { destroy_ah {} }")
    assert result.returncode == 0 and f"cut short: it reached the limit on {limit}" in result.stderr
    assert "phase cut" in result.stdout and "destroy_ah" not in result.stdout


@pytest.mark.parametrize("target, kind", [("completer", "program"), ("packet", "raw")])
def test_a_target_describes_itself(replay, target, kind):
    description = json.loads(replay(target, DESCRIBE="1").stdout)
    assert (description["version"], description["name"]) == (1, target)
    assert description["input"] == kind and description["max_len"] > 4096


def test_the_mutator_gets_from_an_empty_corpus_to_working_requests(replay, tmp_path):
    counts = tmp_path / "transitions"
    result = replay("responder", flags=["-runs=600", "-seed=1"], TRACE="", TRANSITIONS=counts)
    assert result.returncode == 0, result.stderr[-4000:]
    reached = [line for line in counts.read_text().splitlines() if not line.startswith("0\t")]
    assert any(line.endswith("\tresponder RC_READ_REQUEST ok") for line in reached)


@pytest.mark.parametrize("variable", ["TRACE", "PCAP"])
def test_an_unwritable_output_is_a_broken_setup(replay, variable):
    result = replay("post_send", SEND, **{variable: "no/such/folder"})
    assert result.returncode == BROKEN_SETUP
    assert f"broken set-up: ROCEFUZZ_{variable}: cannot write no/such/folder" in result.stderr


PLUGIN = """
#include <rocefuzz/plugin.h>
RF_CHECK(seven, "got-seven")
static void note(struct rf_run *run, void *state, const struct rf_step *step)
{
    rf_note(run, 0, "noted", step->arguments, 2);
    if (step->arguments[0] == 7)
        rf_check_seven(run, "length=%%zu", step->length);
}
static const struct rf_operation operations[] = {{"note", note, {{"digit", .max = 9}}, true}};
static const struct rf_plugin plugin = {%s, "%s", .operations = operations, .operation_count = 1};
%s
"""


@pytest.fixture
def make_plugin(tmp_path):
    def make(file="p.so", version="RF_PLUGIN_VERSION", name="demo", last="RF_PLUGIN(plugin)"):
        folders = [f"-I{ROOT / part / 'include'}" for part in ("engine", "fuzzers")]
        subprocess.run(
            ["clang", "-shared", "-fPIC", "-w", *folders, "-xc", "-", "-o", tmp_path / file],
            input=PLUGIN % (version, name, last),
            text=True,
            check=True,
        )
        return file

    return make


def test_a_loaded_plugin_gets_its_steps_and_its_finding_ends_the_trace(replay, make_plugin):
    step = 'steps { plugin { plugin: "demo" operation: "%s" arguments: [%d, 5] data: "abc" } }'
    result = replay("post_send", step % ("note", 12) + step % ("note", 7), PLUGINS=make_plugin())
    assert " a note noted 2 0\n" in result.stdout
    assert result.stdout.endswith(" - finding got-seven\n")
    assert "ASSERTION FAILED: got-seven\nlength=3\n" in result.stderr and result.returncode != 0
    unknown = replay("post_send", step % ("sing", 0), PLUGINS="p.so")
    assert "refused: step 0: the plugin 'demo' has no operation 'sing'" in unknown.stderr


@pytest.mark.parametrize(
    "options, files, cause",
    [
        ({}, "absent.so", "absent.so: cannot open"),
        ({}, "p.so:./p.so", "loaded twice"),
        ({}, "p.so:copy.so", "copy.so: there is already a plugin named 'demo'"),
        ({"version": "99"}, "p.so", "p.so: the plugin is built for version 99"),
        ({"name": "Not a name"}, "p.so", "name must be lower-case"),
        ({"last": ""}, "p.so", "p.so: it holds no plugin"),
    ],
    ids=["missing", "twice", "clash", "version", "name", "empty"],
)
def test_a_bad_plugin_is_a_broken_setup(replay, make_plugin, tmp_path, options, files, cause):
    (tmp_path / "copy.so").write_bytes((tmp_path / make_plugin(**options)).read_bytes())
    result = replay("post_send", SEND, PLUGINS=files)
    assert result.returncode == BROKEN_SETUP
    assert "rocefuzz: broken set-up: " in result.stderr and cause in result.stderr

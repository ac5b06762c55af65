"""`rocefuzz export-c`: the file compiles, does what the simulator did, and names what it cannot."""

import itertools
import re
import subprocess
from pathlib import Path

import pytest

from measure.conformance import scenarios
from rocefuzz.export import toolchain
from rocefuzz.running.replay import Runner

CORPUS = Path(__file__).resolve().parents[2] / "corpus"
SEEDS = sorted((CORPUS / "post_send" / "seeds").iterdir())
OTHER_SEEDS = [min((CORPUS / name / "seeds").iterdir()) for name in ("cm", "responder", "storage")]
WHOLE_SEEDS = ("send", "windows", "shared-receive-queue")
SITUATIONS = (
    "rc-traffic uc-traffic ud-traffic rc-atomics-on-one-word rc-region-with-io-address"
    " rc-invalidated-window rc-late-receive rc-bad-remote-key"
    " ud-bad-local-key rc-no-answer rc-flushed"
).split()
PAGE = 4096


def assert_compiles(path):
    for compiler in ("gcc", "clang"):
        flags = ["-std=c11", "-Wall", "-Wextra", "-Werror", "-fsyntax-only"]
        done = subprocess.run([compiler, *flags, path], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr


def body_of(text):
    return " ".join(text[text.index("\nint main(") :].split())


def fnv(data):
    value = 0xCBF29CE484222325
    for byte in data:
        value = (value ^ byte) * 0x100000001B3 & (1 << 64) - 1
    return f"{value:016x}"


def simulated_digests(log, export):
    """Of the simulator's memory at the end, less what the file forgets."""
    buffers = {}
    for entry in log.entries:
        data = bytes.fromhex(entry.get("bytes", ""))
        if entry["kind"] == "buffer":
            buffers[entry["address"]] = bytearray(data + bytes(-len(data) % PAGE))
        elif data:
            start = max(address for address in buffers if address <= entry["address"])
            offset = entry["address"] - start
            buffers[start][offset : offset + len(data)] = data
    images = list(buffers.values())
    forgotten = r"forget\(buf\[(\d+)\](?: \+ (\w+))?, (\d+)\)"
    for index, offset, size in re.findall(forgotten, export.source):
        start = int(offset or "0", 0)
        images[int(index)][start : start + int(size)] = bytes(int(size))
    return [fnv(image) for image in images]


def assert_agrees_with_simulator(log, export, output):
    trace = Runner(log.target).record(log.item.data).trace
    traced = re.findall(r" complete #\d+ qp=\S+ id=(\d+) (\w+) (\w+) len=(\d+)", trace)
    expected = [
        (status, *((opcode, length) if status == "SUCCESS" else (None, None)))
        for _, opcode, status, length in traced
    ]
    facts = {s.name: fact.fields for s, fact in output.facts.items() if s.kind == "completion"}
    # A drain's markers share one id, and get others in the file.
    markers = iter(sorted(name for name in facts if int(name) >> 32))
    ids = [next(markers) if int(id) >> 32 else id for id, *_ in traced]
    assert expected and output.end == "whole" and sorted(ids) == sorted(facts)
    assert expected == [tuple(map(facts[id].get, ("status", "opcode", "length"))) for id in ids]
    digests = [fact.fields["digest"] for s, fact in output.facts.items() if s.kind == "memory"]
    assert digests == simulated_digests(log, export)


@pytest.mark.parametrize("seed", SEEDS + OTHER_SEEDS, ids=lambda path: path.stem)
def test_a_seed_compiles_without_warnings(exported, seed, tmp_path):
    (tmp_path / "seed.c").write_text(exported(seed)[1].source)
    assert_compiles(tmp_path / "seed.c")


@pytest.mark.parametrize("name", WHOLE_SEEDS)
def test_a_whole_seed_does_on_the_engine_what_it_did_in_the_simulator(exported, on_engine, name):
    log, export = exported(CORPUS / "post_send" / "seeds" / f"{name}.txtpb")
    assert export.left_out == []
    assert_agrees_with_simulator(log, export, on_engine(export))


@pytest.mark.parametrize("situation", SITUATIONS)
def test_so_does_a_generated_program(exported, on_engine, program, situation):
    texts = itertools.islice(scenarios.programs(0), 1000)
    log, export = exported(program(next(t for name, t in texts if name.endswith(situation))))
    assert export.left_out == []
    assert_agrees_with_simulator(log, export, on_engine(export))


@pytest.fixture
def libibverbs_with_flush(monkeypatch):
    if not toolchain.has_flush():
        monkeypatch.setenv("CC", f"gcc -include '{Path(__file__).with_name('flush_for_44.h')}'")
    toolchain.has_flush.cache_clear()
    yield
    toolchain.has_flush.cache_clear()


def test_a_flush_is_checked_over_its_whole_length(
    exported, on_engine, program, libibverbs_with_flush
):
    step = "steps { post_send { requests { operation: FLUSH remote { offset { from: %s } } } } }"
    log, export = exported(program(step % "LAST_FIT" + step % "END"))
    assert [request.status for request in export.requests.values()] == ["SUCCESS", "REM_ACCESS_ERR"]
    assert_agrees_with_simulator(log, export, on_engine(export))


def test_addresses_keys_and_numbers_stay_symbolic(exported, program):
    text = """
        steps { post_send { requests { operation: WRITE length { bytes: 2 }
                                       remote { offset { from: END bytes: -1 } } } } }
        steps { deregister_mr { mr: MR_B } }
        steps { post_send { requests { operation: READ remote { mr: MR_B key { delta: -1 } } } } }
        steps { post_send { requests { local { key { raw: 0x123456 } } } } }"""
    body = body_of(exported(program(text))[1].source)
    assert ".remote_addr = buf[1] + 4095, .rkey = mr[1]->rkey" in body
    assert ".dest_qp_num = qp[1]->qp_num" in body
    assert "retag(old_mr[1].rkey, -1)" in body
    assert "unused_key(0x123456)" in body


def test_nothing_is_sent_to_another_host_or_a_strangers_qp(exported, program):
    text = """
        setup { pair { type: UD } }
        steps { post_send { requests { to { address { raw: "\\010\\010\\010\\010" } } } } }
        steps { post_send { requests { to { qp { raw: 77 } } } } }
        steps { post_send { requests { to { address { host: GROUP_1 } } } } }"""
    export = exported(program(text))[1]
    body = body_of(export.source)
    assert re.findall(r"remote_qpn = ([^,]+)", body) == ["nobody->qp_num"] * 2
    assert "dgid" not in body
    assert "multicast would leave this host" in export.left_out[-1]


@pytest.mark.parametrize(
    "text, named",
    [
        ("steps { peer_request {} }", "step 0 (peer_request): a real device cannot forge"),
        ("setup { pair { partner: PEER } } steps { post_send {} }", "cannot forge packets"),
        ("steps { link_fault {} }", "step 0 (link_fault): a real link has no faults"),
        ("steps { fail {} } steps { create_cq {} }", "cq_create, which the simulator made fail"),
        ("steps { post_send { requests { operation: REG_MR } } }", "request 1: only the kernel"),
        ("steps { post_send { requests { raw_opcode: 77 } } }", "no opcode 77"),
        ("steps { post_send {} then_run: 1 } steps {}", "chooses the order of its work"),
        ("steps { free_memory {} }", "freeing registered memory"),
        ("steps { cm_open {} }", "librdmacm"),
        ("steps { wait { time { ms: 4000000000 } } }", "the simulator's run is cut short"),
    ],
)
def test_what_a_device_cannot_do_is_named(exported, program, text, named):
    export = exported(program(text))[1]
    assert any(named in what for what in export.left_out)
    assert all(f'left_out("{what}");' in export.source for what in export.left_out)


def test_the_command_writes_the_file_and_says_what_it_left_out(rocefuzz, program, tmp_path):
    path = program("steps { link_fault {} } steps { post_send {} }")
    done = rocefuzz("export-c", path, "-o", tmp_path / "out.c")
    what = "step 0 (link_fault): a real link has no faults on demand"
    assert (done.returncode, done.stderr) == (0, f"{path}: left out: {what}\n")
    assert what in (tmp_path / "out.c").read_text().partition("#define")[0]


def test_a_crash_input_is_exported_up_to_its_finding(rocefuzz, program, tmp_path):
    plugin = """
        #include <rocefuzz/plugin.h>
        RF_CHECK(planted, "planted-at-second-step")
        static void observe(struct rf_run *run, void *state, const struct rf_event *event) {
            if (event->type == RF_EVENT_STEP && event->step.index == 1)
                rf_check_planted(run, "here");
        }
        static const struct rf_plugin trap = {RF_PLUGIN_VERSION, "trap", .observe = observe};
        RF_PLUGIN(trap)"""
    includes = [f"-I{CORPUS.parent / part / 'include'}" for part in ("engine", "fuzzers")]
    library = tmp_path / "trap.so"
    command = ["clang", "-shared", "-fPIC", *includes, program(plugin, "trap.c"), "-o", library]
    subprocess.run(command, check=True)
    path = program("steps { post_send {} } steps { create_srq {} }")
    done = rocefuzz("export-c", path, "--plugin", library, "-o", tmp_path / "out.c")
    assert done.returncode == 0 and "ends in the finding" in done.stderr
    body = body_of((tmp_path / "out.c").read_text())
    assert "POST_SEND" in body and "print_results" in body and "ibv_create_srq" not in body
    assert_compiles(tmp_path / "out.c")


def test_a_users_text_stays_in_its_comment(exported, program, tmp_path):
    text = 'steps { write_memory { data: "*/ #error /* ??/" } }'
    (tmp_path / "out.c").write_text(exported(program(text, "a\n#error ??\\"))[1].source)
    assert_compiles(tmp_path / "out.c")


@pytest.mark.parametrize(
    "text, output, cause",
    [
        ("steps { post_sent {} }", "out.c", "post_sent"),
        ("version: 9", "out.c", "refuses it"),
        ("steps {}", "program.txtpb", "is also an input"),
    ],
)
def test_a_bad_call_writes_nothing(rocefuzz, program, tmp_path, text, output, cause):
    path = program(text)
    done = rocefuzz("export-c", path, "-o", tmp_path / output)
    assert done.returncode == 2 and cause in done.stderr
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == text

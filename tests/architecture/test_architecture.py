"""What docs/architecture.md promises of the source."""

import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
LAYERS = ["base", "wire", "objects", "transport", "cm", "device"]
#: All that the core may call, apart from what the compiler adds.
PURE_CALLS = re.compile(r"roce_\w+|(__)?mem(chr|cmp|cpy|move|set)(_chk)?|bcmp|libdeflate_crc32")
COMPILERS_OWN = {"__stack_chk_fail", "_GLOBAL_OFFSET_TABLE_"}


def included_folders(folder):
    sources = [path for path in folder.rglob("*") if path.suffix in (".c", ".h")]
    assert sources
    return {name for path in sources for name in re.findall(r'#include "(\w+)/', path.read_text())}


@pytest.mark.parametrize("depth, layer", enumerate(LAYERS))
def test_a_layer_of_the_core_uses_only_those_below_it(depth, layer):
    assert included_folders(ROOT / "engine" / layer) <= set(LAYERS[: depth + 1])


def test_the_harness_uses_no_private_header_of_the_core():
    assert included_folders(ROOT / "fuzzers").isdisjoint([*LAYERS, "exec"])


@pytest.fixture(scope="module")
def core(build_dir):
    """What a tool prints of the core as it is built without instrumentation."""
    library = build_dir / "lib" / "libroce_plain.a"
    return lambda *words: subprocess.check_output([*words, library], text=True)


def test_the_core_has_no_writable_globals(core):
    sizes = re.findall(r"^(\.\S+) +(\d+)", core("size", "-A"), re.MULTILINE)
    filled = {name for name, size in sizes if int(size)}
    assert ".text" in filled
    assert not [name for name in filled if re.match(r"\.t?(bss|data(?!\.rel\.ro))", name)]


def test_the_core_calls_nothing_that_has_io_a_clock_or_randomness(core):
    called = set(re.findall(r" U (\w+)", core("nm", "-u"))) - COMPILERS_OWN
    assert "libdeflate_crc32" in called
    assert not [name for name in called if not PURE_CALLS.fullmatch(name)]

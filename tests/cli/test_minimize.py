"""Shrinking crash inputs."""

import pytest

from rocefuzz.corpus.delta_debugging import Shrinker, resume
from rocefuzz.corpus.pruning import Pruner
from rocefuzz.support.layout import Build
from rocefuzz.support.programs import Schema, to_text


@pytest.fixture(scope="module")
def schema(build_dir):
    return Schema(Build(build_dir).schema())


def first_where(keeps):
    return lambda batch: next((index for index, data in enumerate(batch) if keeps(data)), None)


def test_only_the_steps_that_matter_are_left(toy):
    noise = [toy.HARMLESS] * 9
    program = toy.program("a.txtpb", *noise, 20, *noise, 21, *noise, 22, *noise)
    assert toy("minimize", program, "-o", "small.txtpb").returncode == 0
    expected = toy.program("expected", *toy.CHAIN).read_text()
    assert (toy.folder / "small.txtpb").read_text() == expected


def test_it_does_not_slide_into_a_smaller_bug(toy):
    # FIRE alone crashes too, but in another bucket.
    toy("minimize", toy.write("crash", toy.encoded(9, toy.ARM, 9, toy.FIRE, 9)), "-o", "small")
    assert toy("show", "small").stdout == toy.program("expected", toy.ARM, toy.FIRE).read_text()


def test_a_leak_is_minimized(toy):
    result = toy("minimize", toy.program("a.txtpb", 9, toy.LEAK, 9), "-o", "small")
    assert "1 step " in result.stdout and "leak" in toy("repro", "small").stdout


def test_an_input_that_passes_is_an_error(toy):
    result = toy("minimize", toy.program("a.txtpb", toy.HARMLESS), "-o", "small")
    assert result.returncode == 2 and not (toy.folder / "small").exists()


def test_fields_are_dropped_and_values_made_small(schema):
    text = """setup { cq_size: 9 paused: true }
        steps { wait {} }
        steps { repeat: 4 plugin { operation: "x" arguments: [5, 1000, 6] data: "abcdefgh" } }"""

    def keeps(data):
        plugins = [step.plugin for step in schema.parse(data).steps]
        return any(max(p.arguments, default=0) > 10 and len(p.data) >= 2 for p in plugins)

    data = schema.parse_text(text, "").SerializeToString()
    small = Shrinker(data, schema).run(first_where(keeps))
    assert (
        to_text(schema.parse(small)) == 'steps { plugin { arguments: [16] data: "\\000\\000" } }\n'
    )


def test_raw_bytes_shrink_without_a_schema():
    data = bytes(range(100)) + b"\xfe\xed" + bytes(range(100))
    assert Shrinker(data, None).run(first_where(lambda data: b"\xfe\xed" in data)) == b"\xfe\xed"


def test_pruning_drops_most_of_a_program_with_few_runs(schema):
    steps = "".join(
        f"steps {{ link_fault {{ skip: {n} delay {{ ms: 9 us: 9 }} }} }}" for n in range(60)
    )
    pruner = Pruner(schema.parse_text(steps, "text").SerializeToString(), schema)
    search, runs = pruner.search(), 0
    batch = resume(search, None)
    while batch:
        skips = {step.link_fault.skip for step in schema.parse(batch[0]).steps}
        batch, runs = resume(search, 0 if {7, 41} <= skips else None), runs + 1
    kept = [step.link_fault for step in schema.parse(pruner.best).steps]
    assert [fault.skip for fault in kept] == [7, 41] and runs < 40
    assert not any(fault.HasField("delay") for fault in kept)

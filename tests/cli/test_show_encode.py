"""Programs between text and bytes."""

import codecs

import pytest

TEXT = """\
version: 1
target: "toy"
setup { cq_size: 4 }
steps { then_run: 9 wait {} }
"""


def test_text_survives_the_way_to_bytes_and_back(toy):
    toy.write("a.txtpb", "# A remark.\n" + TEXT)
    assert toy("encode", "a.txtpb", "-o", "a.bin").returncode == 0
    assert toy("show", "a.bin").stdout == TEXT


@pytest.mark.parametrize(
    "saved",
    [
        codecs.BOM_UTF8 + TEXT.replace("\n", "\r\n").encode(),
        TEXT.encode("utf-16"),
        ("# caf\xe9\n" + TEXT).replace("\n", "\r").encode("latin-1"),
    ],
    ids=["bom-crlf", "utf-16", "latin-1-cr"],
)
def test_text_is_read_as_editors_save_it_under_any_name(toy, saved):
    assert toy("show", toy.write("program", saved)).stdout == TEXT


@pytest.mark.parametrize(
    "line, cause",
    [
        ("steps { then_rum: 1 }", "then_rum"),
        ("steps { then_run: -1 }", "-1"),
        ("setup { consumer: SOMETIMES }", "SOMETIMES"),
        ("setup { consumer: 77 }", "77"),
        ("steps { then_run: 1", '"}"'),
    ],
)
def test_a_mistake_in_text_is_named_with_its_line(toy, line, cause):
    toy.write("a.txtpb", f"version: 1\n\n{line}\n")
    result = toy("encode", "a.txtpb", "-o", "a.bin")
    assert result.returncode == 2
    assert "a.txtpb:3" in result.stderr and cause in result.stderr
    assert not (toy.folder / "a.bin").exists()


def test_encode_refuses_a_program_past_the_targets_limit(toy):
    result = toy("encode", toy.program("long.txtpb", *[toy.HARMLESS] * 65), "-o", "long.bin")
    assert result.returncode == 2 and "more than 64 steps" in result.stderr


def test_encode_does_not_overwrite_its_input(toy):
    path = toy.write("a.txtpb", TEXT)
    assert toy("encode", path, "-o", "a.txtpb").returncode == 2
    assert path.read_text() == TEXT


def test_encode_stores_the_chosen_target(toy):
    toy("encode", "-", "-o", "a.bin", "--target", "fuzz_toy", input="steps {}")
    assert 'target: "toy"' in toy("show", "a.bin").stdout


def test_commented_hex_becomes_bytes(toy):
    toy("encode", toy.write("a.hex", "# IPv4\n45 00  # version\n0x001c\n"), "-o", "a.bin")
    assert (toy.folder / "a.bin").read_bytes() == b"\x45\x00\x00\x1c"
    result = toy("encode", toy.write("b.hex", "45\n4g\n"), "-o", "b.bin")
    assert result.returncode == 2 and "b.hex:2" in result.stderr


def test_show_names_what_text_cannot_hold(toy):
    undeclared_consumer = bytes([3 << 3 | 2, 2, 5 << 3, 77])
    unknown_field = bytes([15 << 3, 1])
    shown = toy("show", toy.write("a", undeclared_consumer + toy.encoded(9) + unknown_field)).stdout
    assert "setup.consumer holds the undeclared value 77" in shown
    assert "the program holds the unknown field 15" in shown


@pytest.mark.parametrize("command", ["show", "repro"])
def test_a_truncated_program_is_said_to_be_cut_off(toy, command):
    result = toy(command, toy.write("cut", toy.encoded(9, 9, 9)[:-1]))
    assert result.returncode == 2 and "cut off" in result.stderr


@pytest.mark.parametrize("command", ["show", "repro"])
def test_garbage_is_not_a_program(toy, command):
    result = toy(command, toy.write("junk", bytes(range(7, 200))))
    assert result.returncode == 2 and "not a program" in result.stderr


def test_show_names_a_plugins_arguments(toy):
    step = 'steps { plugin { plugin: "disk" operation: "read" arguments: [7, 2] } }'
    assert "# read: block=7 count=2" in toy("show", toy.write("a.txtpb", step)).stdout

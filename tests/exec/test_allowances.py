"""`--allow` and `--allow-file`, as users write them."""

import pytest
from rocefuzz.support import allowances
from rocefuzz.support.allowances import Allowance
from rocefuzz.support.errors import UserError

TEXT = "# café\n\n  one-check\t# why\ntwo-check : ns::close()  \n\n"


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "latin-1"])
def test_a_file_is_read_however_it_was_saved(tmp_path, encoding, ending):
    (tmp_path / "file").write_bytes(TEXT.replace("\n", ending).encode(encoding))
    read = allowances.read(tmp_path / "file")
    assert read == [Allowance("one-check"), Allowance("two-check", "ns::close")]
    assert read[1].origin.endswith("file:4")


@pytest.mark.parametrize("line", [b"one two", b"one:", b":two", b"one,two", b"\0\1"])
def test_a_mistake_is_named(tmp_path, line):
    (tmp_path / "file").write_bytes(b"good\n" + line)
    with pytest.raises(UserError, match="file:2: .* is not CHECK|file is not text"):
        allowances.read(tmp_path / "file")


@pytest.mark.parametrize(
    "function, covered",
    [("f", True), ("f(int)", True), ("void f<int>(int)", True), ("ff", False), ("g::f", False)],
)
def test_a_function_is_matched_by_its_whole_name(function, covered):
    assert Allowance("check", "f").covers("check", ["main", function]) is covered
    assert not Allowance("check", "f").covers("other", [function])

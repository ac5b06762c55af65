"""A check that no test makes fire may be one that cannot fire."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
NAME = r'"([a-z]+(?:-[a-z]*)+)(?:%s)?"'
#: RF_CHECK and ROCE_CHECK, the wire rules, the names that exec and the verbs runtime share, and
#: names that are put together at run time.
DEFINITION = re.compile(
    rf"(?:\b(?:RF_CHECK\w*|ROCE_CHECK|X)\(\w+,|#define ROCE_CHECK_\w+|snprintf\(name, .*,)\s+{NAME}"
)
#: These only read logs and lists of names, and run no check.
NO_RUNS = {"reports", "release"}


def sources(*folders):
    files = (path for folder in folders for path in (ROOT / folder).rglob("*"))
    return [path for path in files if path.suffix in (".c", ".cc", ".h", ".py")]


def without_comments(path):
    comment = r'""".*?"""|^\s*#[^\n]*' if path.suffix == ".py" else r"/\*.*?\*/"
    return re.sub(comment, "", path.read_text(), flags=re.DOTALL | re.MULTILINE)


def product():
    return "\n".join(map(without_comments, sources("engine", "fuzzers", "examples")))


def test_every_definition_of_a_check_is_understood():
    lines = re.findall(r"^(?:RF|ROCE)_CHECK\w*\(.*", product(), re.MULTILINE)
    assert lines
    literal = [line for line in lines if "ROCE_CHECK_" not in line]
    assert [line for line in literal if not DEFINITION.match(line)] == []


def test_a_test_expects_each_check_by_name():
    tests = [path for path in sources("tests") if NO_RUNS.isdisjoint(path.relative_to(ROOT).parts)]
    words = set(re.findall(r"[a-z]+(?:-[a-z]+)+", "\n".join(map(without_comments, tests))))
    checks = set(DEFINITION.findall(product()))

    def is_expected(check):
        is_prefix = check.endswith("-")
        return any(word.startswith(check) for word in words) if is_prefix else check in words

    assert checks
    assert sorted(check for check in checks if not is_expected(check)) == []

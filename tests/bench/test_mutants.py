"""The mutants that ci/bench draws, and those that are kept."""

import itertools
import subprocess

import pytest
from measure.bench import mutations
from measure.canaries.patches import PATCHES
from measure.project import ROOT

SOURCE = """\
int f(int *p, int n)
{
    int count = 0;

    if (p && n < 3) /* not: a > b */
        count++;
    return count;
}
"""


def test_clauses_bounds_and_statements_are_changed_and_comments_are_not():
    made = {(one.kind, SOURCE[one.start : one.end], one.text) for one in mutations.changes(SOURCE)}
    assert made == {
        ("negate", "p", "!(p)"),
        ("negate", "n < 3", "!(n < 3)"),
        ("drop", "p", "1"),
        ("drop", "n < 3", "1"),
        ("bound", "<", "<="),
        ("delete", "count++;", ";"),
    }


def test_a_seed_draws_the_same_mutants_from_all_of_the_core():
    first, again, other = (list(itertools.islice(mutations.draw(n), 200)) for n in (1, 1, 2))
    assert first == again != other
    assert {mutant.folder for mutant in first + other} == set(mutations.FOLDERS)


@pytest.mark.parametrize("patch", sorted(PATCHES.glob("mutants/*")), ids=lambda path: path.stem)
def test_a_kept_mutant_still_applies(patch):
    subprocess.run(["git", "apply", "--check", patch], cwd=ROOT, check=True)

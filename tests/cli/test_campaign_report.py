"""A campaign's history of coverage, and its page."""

from dataclasses import replace

from test_fuzz import ONLY_OVERFLOW, OVERFLOW, fuzz

from rocefuzz.campaign import plot
from rocefuzz.campaign.history import History, Sample


def test_the_page_plots_every_run_even_after_a_torn_line(toy):
    out = toy.folder / "rocefuzz-out"
    fuzz(toy, fixed="all")
    first = History(out).samples
    with open(out / "history.jsonl", "a") as history:
        history.write('{"version": 1, "tar')
    result = fuzz(toy, runs=100, fixed=ONLY_OVERFLOW)
    samples = History(out).samples
    assert samples[: len(first)] == first and first[-1].edges > 0
    assert samples[-1].run == 2 and samples[-1].seconds > first[-1].seconds
    page = (out / "report.html").read_text()
    assert "report.html" in result.stdout and OVERFLOW in page
    assert "<svg" in page and "resumed" in page


def test_the_curve_falls_only_with_a_new_build():
    full = Sample("toy", 1, 1.0, 0.0, edges=50, all_edges=100, tried=9, corpus=3)
    loading, rebuilt = replace(full, edges=10), replace(full, edges=40, all_edges=90)
    assert plot.curve([full, loading, rebuilt]) == [50, 50, 40]

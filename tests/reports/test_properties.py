"""What holds for any log. The examples are seeded, so every run tries the same ones."""

import io
from random import Random
from unittest import mock

import forms
import pytest
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st
from samples import LOGS, SAMPLES, asan, buckets, ids

from rocefuzz.render import render_html, render_json, render_sarif, render_table
from rocefuzz.reports import Triage, bucket_id, limits, read_reports


def seeded(examples):
    options = settings(
        max_examples=examples, deadline=None, database=None, suppress_health_check=list(HealthCheck)
    )
    return lambda test: seed(4791)(options(test))


def maybe(table):
    return st.none() | st.sampled_from(sorted(table))


samples = st.sampled_from(SAMPLES)
names = st.from_regex(r"fn_[a-z0-9_]{1,20}", fullmatch=True)
layers = [forms.SURROUNDINGS, forms.STAMPS, forms.MARKS, forms.LAYOUTS, forms.MARKS, forms.LAYOUTS]
piles_of_forms = st.tuples(*map(maybe, layers))
encodings = st.sampled_from(sorted(forms.ENCODINGS))
words = st.sampled_from(sorted({word for log in LOGS.values() for word in log.split()}))
lines = st.sampled_from(sorted({line for log in LOGS.values() for line in log.splitlines()}))


def transformed(log, pile, encoding):
    for form in filter(None, pile):
        log = forms.TEXT_FORMS[form](log)
    return forms.ENCODINGS[encoding](log)


@pytest.mark.parametrize("sample", SAMPLES, ids=repr)
def test_forms_piled_on_each_other_keep_the_ids(sample):
    """Some piles are past reading (see the limits in docs/triage.md), and Hypothesis draws others
    in each of its versions. So each sample has its own, which are the same everywhere.
    """
    draw = Random(sample.name)
    for _ in range(6):
        pile = [draw.choice(sorted(layer)) for layer in layers if draw.random() < 0.6]
        encoding = draw.choice(sorted(forms.ENCODINGS))
        assert ids(transformed(sample.log, pile, encoding)) == ids(sample.log), pile


@seeded(60)
@given(st.lists(names, min_size=3, max_size=8, unique=True), piles_of_forms, encodings)
def test_any_stack_is_read_back(functions, pile, encoding):
    (report,) = read_reports(transformed(asan(*functions), pile, encoding))
    assert [frame.function for frame in report.frames] == functions


@seeded(300)
@given(samples, st.floats(0, 1))
def test_a_log_cut_anywhere_never_gives_half_a_name(sample, share):
    def functions(log):
        return {f.function for r in read_reports(log.encode()) for f in r.frames + r.other_frames}

    whole = functions(sample.log)
    only_when_cut = functions(sample.log[: int(len(sample.log) * share)]) - whole - {""}
    assert not [part for part in only_when_cut if any(name.startswith(part) for name in whole)]


@seeded(40)
@given(st.lists(samples, min_size=2, max_size=6), st.randoms(use_true_random=False))
def test_the_order_of_logs_does_not_change_the_buckets(chosen, random):
    logs = [
        sample.log[: random.randint(len(sample.log) // 4, len(sample.log))] for sample in chosen
    ]
    logs += [sample.log for sample in chosen]
    before = [(bucket.id, bucket.title, bucket.count) for bucket in buckets(*logs)]
    random.shuffle(logs)
    assert [(bucket.id, bucket.title, bucket.count) for bucket in buckets(*logs)] == before


@seeded(40)
@given(st.lists(samples, min_size=1, max_size=12), st.integers(0, 20_000), maybe(forms.LAYOUTS))
def test_where_the_chunks_end_does_not_matter(chosen, padding, layout):
    log = "idle\n" * (padding // 5) + "\n".join(sample.log for sample in chosen)
    data = transformed(log, [layout], "utf-8")
    expected = ids(data)
    with mock.patch.multiple(limits, CHUNK=16_384, WINDOW=8192):
        assert [bucket_id(report) for report in read_reports(io.BytesIO(data))] == expected


@seeded(100)
@given(st.lists(lines | words | st.text(max_size=8), max_size=40), st.sampled_from([" ", "\n", ""]))
def test_scraps_of_reports_are_read_and_shown_without_control_characters(scraps, glue):
    triage = Triage(buckets(glue.join(scraps)))
    for render in (render_table, render_json, render_sarif, render_html):
        assert render(triage).replace("\n", "").replace("\t", "").isprintable()

"""What GitHub's code scanning makes of our SARIF."""

import json

import pytest
from samples import LOGS, asan, buckets

from rocefuzz.render import render_sarif
from rocefuzz.reports import Triage


def run_of(found, root):
    (run,) = json.loads(render_sarif(Triage(found), root))["runs"]
    return run


def alerts(found, root):
    """All by which GitHub knows an alert again. It opens one for every result."""
    return [
        (
            result["ruleId"],
            result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"],
            result["partialFingerprints"]["primaryLocationLineHash"],
        )
        for result in run_of(found, root)["results"]
    ]


@pytest.mark.parametrize(
    "state, muted, is_open",
    [
        ("", False, True),
        ("new", False, True),
        ("known", False, True),
        ("back again", False, True),
        ("fixed", False, False),
        ("", True, False),
        ("new", True, False),
    ],
)
def test_muted_and_fixed_buckets_open_no_alert(state, muted, is_open, tmp_path):
    (bucket,) = found = buckets(asan("parse", "receive", "poll"))
    bucket.state, bucket.muted = state, muted
    assert len(alerts(found, tmp_path)) == is_open


def test_an_alert_outlives_moved_lines_other_callers_and_another_name_for_its_fault(tmp_path):
    (tmp_path / "caller.c").touch()
    stack = ["parse", "receive", "poll"]
    first = asan(*stack, kind="stack-buffer-overflow")
    later = asan(*stack, f"loop {tmp_path}/caller.c:3", kind="stack-buffer-underflow", line=70)
    assert alerts(buckets(first), tmp_path) == alerts(buckets(later), tmp_path) != []


def test_an_alert_without_a_source_file_outlives_the_name_of_its_log(tmp_path):
    log = LOGS["libfuzzer-rss-limit"]
    assert alerts(buckets(log), tmp_path) == alerts(buckets("", log), tmp_path) != []


def test_two_bugs_on_one_line_are_two_alerts(tmp_path):
    found = buckets(asan("parse", "receive", "poll"), asan("parse", "connect", "start"))
    assert len(set(alerts(found, tmp_path))) == 2


def test_an_alert_lies_in_the_checkout_even_if_that_was_built_through_a_link(tmp_path):
    (tmp_path / "checkout").mkdir()
    (tmp_path / "checkout" / "client.c").touch()
    (tmp_path / "link").symlink_to("checkout")
    found = buckets(asan("library", f"send {tmp_path}/link/client.c:42", "start"))
    (result,) = run_of(found, tmp_path / "checkout")["results"]
    assert result["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "client.c"},
        "region": {"startLine": 42},
    }
    (flow,) = result["codeFlows"][0]["threadFlows"]
    calls = [step["location"]["message"]["text"] for step in flow["locations"]]
    assert calls == ["start", "send", "library"]


def test_every_kind_of_report_has_what_github_requires(tmp_path):
    found = buckets(*LOGS.values())
    run = run_of(found, tmp_path)
    assert len(run["results"]) == len(found)
    for result in run["results"]:
        rule = run["tool"]["driver"]["rules"][result["ruleIndex"]]
        assert rule["id"] == result["ruleId"]
        for text in ("shortDescription", "fullDescription", "help"):
            assert 0 < len(rule[text]["text"]) <= 1024
        assert result["properties"]["bucket"] in result["message"]["text"]
        assert result["locations"][0]["physicalLocation"]["region"]["startLine"] >= 1

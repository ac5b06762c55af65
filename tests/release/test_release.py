"""What users have from a release still works.

surface.txt holds the promises of all releases. Release 0.1.0 stored campaign/ and listed it in
buckets.json. Release 0.2.0 stored rping/, less its target, and listed it in rping.json.
"""

import json
import shutil
from pathlib import Path

import pytest
import surface

HERE = Path(__file__).parent


def lost(old, new, where=""):
    """The places where a JSON value no longer has what it had."""
    if isinstance(old, dict) and isinstance(new, dict):
        pairs = ((key, old[key], new.get(key, lost)) for key in old)
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        pairs = zip(range(len(old)), old, new)
    else:
        return [] if old == new else [where]
    return [place for key, was, now in pairs for place in lost(was, now, f"{where}/{key}")]


@pytest.fixture
def campaign(tmp_path):
    return shutil.copytree(HERE / "campaign", tmp_path / "campaign")


def test_no_field_operation_flag_or_declaration_has_gone_or_changed(build_dir):
    released, now = surface.parse((HERE / "surface.txt").read_text()), surface.of(build_dir)
    assert released.keys() - now.keys() == set()
    gone = {subject: set(facts) - set(now[subject]) for subject, facts in released.items()}
    assert {subject: facts for subject, facts in gone.items() if facts} == {}


def test_each_command_that_prints_json_is_among_the_promises():
    released = surface.parse((HERE / "surface.txt").read_text())
    printing = [name for name, flags in surface.commands() if "--json" in flags]
    assert printing and {"json " + "-".join(name.split()[1:]) for name in printing} <= {*released}


def test_a_campaign_is_listed_as_it_was_and_runs_on_the_mended_code(rocefuzz, campaign):
    words = ["buckets", "--out", "campaign", "--target", "kv", "--json"]
    listed = json.loads(rocefuzz(*words, cwd=campaign.parent).stdout)
    changes = lost(json.loads((HERE / "buckets.json").read_text()), listed)
    # The last says where the command is.
    assert changes == ["/id_version", "/buckets/0/id_frames", "/buckets/0/reports/0/reproduce"]


def test_its_finding_reads_the_same(rocefuzz, campaign):
    (bucket,) = (campaign / "buckets").iterdir()
    shown = rocefuzz("show", "--target", "kv", bucket / "minimized").stdout
    # The argument that was left out as 0 has a name now.
    assert shown.replace(' with: "side=client"', "") == (bucket / "minimized.txtpb").read_text()


def test_a_built_in_target_of_the_same_name_does_not_stand_in_unasked(rocefuzz, campaign):
    listed = rocefuzz("buckets", "--out", campaign, "--json").stdout
    assert json.loads(listed)["buckets"][0]["state"] == "new"


def test_a_campaign_of_whole_programs_is_listed_as_it_was(rocefuzz, tmp_path):
    shutil.copytree(HERE / "rping", tmp_path / "campaign")
    listed = json.loads(rocefuzz("buckets", "--out", "campaign", "--json", cwd=tmp_path).stdout)
    assert [bucket["muted"] for bucket in listed["buckets"]] == [False, True]
    assert lost(json.loads((HERE / "rping.json").read_text()), listed) == []


def test_its_findings_read_the_same_with_a_new_target(rocefuzz, tmp_path):
    target = tmp_path / "fuzz_rping"
    commands = ["--server", "rping -s -C 3", "--client", "rping -c -a server -C 3"]
    assert rocefuzz("make-target", "-o", target, *commands).returncode == 0
    for bucket in (HERE / "rping" / "buckets").iterdir():
        shown = rocefuzz("show", "--target", target, bucket / "minimized").stdout
        assert shown == (bucket / "minimized.txtpb").read_text()

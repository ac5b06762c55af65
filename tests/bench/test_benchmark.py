"""The benchmark's own machinery: budgets, resuming and arithmetic."""

import os
import sys

import pytest
from measure.bench import guest, plot, soak, time_to_bug
from measure.bench.budget import Job, run_within
from measure.bench.session import QUICK, Bench
from rocefuzz.running.processes import Deadline
from rocefuzz.support.errors import UserError

PERFTEST = """\
 #bytes     #iterations    BW peak[MB/sec]    BW average[MB/sec]   MsgRate[Mpps]
 65536      500              13.67              8.29   \t\t   0.000133
"""


def python(code, folder):
    return Job([sys.executable, "-c", code], folder)


def test_the_first_job_that_ends_ends_the_others(tmp_path):
    pid = tmp_path / "pid"
    idle = python(
        f"import os, time; os.symlink(str(os.getpid()), {str(pid)!r}); time.sleep(600)",
        tmp_path / "idle",
    )
    quick = python(
        f"import os\nwhile not os.path.islink({str(pid)!r}): pass\nprint('done')",
        tmp_path / "quick",
    )
    assert run_within(600, [idle, quick], Deadline()).ended is quick
    assert quick.log() == "done\n"
    assert not os.path.exists(f"/proc/{os.readlink(pid)}")


def test_the_budget_counts_the_time_of_a_jobs_children(tmp_path):
    spin = "import os, time\nparent = os.getpid()\nif os.fork(): time.sleep(600)\n"
    job = python(spin + "while os.getppid() == parent: pass", tmp_path)
    assert run_within(0.3, [job], Deadline(60)).ended is None


def test_a_measurement_is_made_once_and_a_failed_one_again(tmp_path):
    def fail():
        raise UserError("no")

    with pytest.raises(UserError):
        Bench(QUICK, tmp_path, 1).once("figure", fail)
    assert Bench(QUICK, tmp_path, 1).once("figure", lambda: [1.5]) == [1.5]
    assert Bench(QUICK, tmp_path, 1).once("figure", fail) == [1.5]


def test_a_measurement_is_made_again_when_a_file_that_it_depends_on_changes(tmp_path):
    bench, source = Bench(QUICK, tmp_path, 1), tmp_path / "source"
    for text in ("old", "new"):
        source.write_text(text)
        assert bench.once("figure", source.read_text, [source]) == text


@pytest.mark.parametrize(
    "phase, change, met",
    [
        ("fuzzing", {}, True),
        ("replaying", {}, False),
        ("replaying", {"megabytes": 101}, True),
        ("fuzzing", {"megabytes": 111}, False),
        ("fuzzing", {"megabytes": 1000, "halfway_megabytes": 1000}, False),
        ("fuzzing", {"descriptors": 4}, False),
        ("fuzzing", {"failure": "log"}, False),
    ],
)
def test_a_long_run_misses_its_goal_if_it_grows_or_fails(phase, change, met):
    run = {"seconds": 9, "runs": 99, "failure": None, "halfway_megabytes": 100, "megabytes": 105}
    run.update({"halfway_descriptors": 3, "descriptors": 3, **change})
    assert soak.figure("fuzz_kv", phase, run).met is met


def test_the_lead_is_a_ratio_of_geometric_means():
    assert time_to_bug.lead([1, 4], [2, 200]) == pytest.approx(10)


def test_perftests_result_is_read_and_its_absence_is_an_error(tmp_path):
    log = tmp_path / "log"
    log.write_text(PERFTEST)
    assert guest.result_in(log, 3) == 8.29
    log.write_text(PERFTEST.splitlines()[0] + "\nCouldn't connect to 127.0.0.1:18515\n")
    with pytest.raises(UserError, match="Couldn't connect"):
        guest.result_in(log, 3)


def test_the_plot_names_each_fuzzer_and_the_number_of_canaries():
    times = {"rocefuzz": {"a": 0.1, "b": 3}, "afl": {"a": 0.1, "b": 120}}
    picture = plot.svg({"From the seeds": times}, 120).decode()
    assert "AFL++" in picture and "rocefuzz" in picture and "found, of 2" in picture

"""The benchmark's own machinery: budgets, resuming and arithmetic."""

import os
import sys

import pytest
from benchmark import guest, hunting, plot
from benchmark.bench import QUICK, Bench
from benchmark.race import Runner, race
from rocefuzz.running.processes import Deadline
from rocefuzz.support.errors import UserError

PERFTEST = """\
 #bytes     #iterations    BW peak[MB/sec]    BW average[MB/sec]   MsgRate[Mpps]
 65536      500              13.67              8.29   \t\t   0.000133
"""


def python(code, folder):
    return Runner([sys.executable, "-c", code], os.environ, folder)


def test_a_race_ends_with_its_first_runner_and_leaves_no_other(tmp_path):
    pid = tmp_path / "pid"
    idle = python(
        f"import os, time; os.symlink(str(os.getpid()), {str(pid)!r}); time.sleep(600)",
        tmp_path / "idle",
    )
    quick = python(
        f"import os\nwhile not os.path.islink({str(pid)!r}): pass\nprint('done')",
        tmp_path / "quick",
    )
    assert race([idle, quick], 600, Deadline()).first is quick
    assert quick.log() == "done\n"
    assert not os.path.exists(f"/proc/{os.readlink(pid)}")


def test_the_budget_counts_the_time_of_a_runners_children(tmp_path):
    spin = "import os, time\nparent = os.getpid()\nif os.fork(): time.sleep(600)\n"
    runner = python(spin + "while os.getppid() == parent: pass", tmp_path)
    assert race([runner], 0.3, Deadline(60)).first is None


def test_a_measurement_is_made_once_and_a_failed_one_again(tmp_path):
    def fail():
        raise UserError("no")

    with pytest.raises(UserError):
        Bench(QUICK, tmp_path, 1).once("figure", fail)
    assert Bench(QUICK, tmp_path, 1).once("figure", lambda: [1.5]) == [1.5]
    assert Bench(QUICK, tmp_path, 1).once("figure", fail) == [1.5]


def test_the_lead_is_a_ratio_of_geometric_means():
    assert hunting.lead([1, 4], [2, 200]) == pytest.approx(10)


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

"""Bad calls with --slurm. on_slurm.py has the tests that need a cluster."""

import pytest

COMMANDS = [["fuzz"], ["corpus", "minimize", "toy", ".", "-o", "../small"]]


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(
    "args, cause",
    [
        (["--sbatch-arg=--hold"], "needs --slurm"),
        (["--slurm", "--sbatch-arg", "--array=1-9"], "use --jobs"),
        (["--slurm", "--sbatch-arg=long"], "not an option of sbatch"),
        (["--slurm", "--sbatch-arg=-p long"], "needs sbatch"),
    ],
)
def test_a_bad_call_names_its_cause_and_writes_nothing(toy, command, args, cause):
    result = toy(*command, *args, env={"PATH": str(toy.folder)})
    assert result.returncode == 2 and cause in result.stderr
    assert not list(toy.folder.iterdir())

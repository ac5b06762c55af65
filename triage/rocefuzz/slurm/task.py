"""Where each task of an array starts, on its node."""

from __future__ import annotations

import os
from pathlib import Path

from rocefuzz.running.processes import Stopped, interrupt_on_termination
from rocefuzz.slurm import bundle, fuzzing, minimizing
from rocefuzz.slurm.job import Job, Task
from rocefuzz.support import console
from rocefuzz.support.errors import BAD_CALL, describe


def _work(job: Job, index: int) -> None:
    order = job.order()
    cores = int(os.environ.get("SLURM_CPUS_PER_TASK", 1))
    task = Task(job.folder, order, index, cores, *bundle.unpack(job.folder, order.targets))
    {fuzzing.KIND: fuzzing.work, minimizing.KIND: minimizing.work}[order.kind](task)


def main(job_folder: str) -> int:
    interrupt_on_termination()
    folder, index = Path(job_folder), int(os.environ["SLURM_ARRAY_TASK_ID"])
    job, failure = Job(folder, folder), ""
    try:
        _work(job, index)
    except (KeyboardInterrupt, Stopped):
        console.note("Stopped by a signal; what was finished is saved.")
    except Exception as error:
        console.note(failure := describe(error))
    job.mark_ended(index, failure)
    return BAD_CALL if failure else 0

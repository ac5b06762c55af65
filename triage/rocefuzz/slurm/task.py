"""Where each task of an array starts, on its node."""

from __future__ import annotations

import os
import sys
from dataclasses import dataclass
from pathlib import Path

from rocefuzz import console
from rocefuzz.errors import BAD_CALL, UserError, describe
from rocefuzz.processes import Stopped, interrupt_on_termination
from rocefuzz.slurm import bundle
from rocefuzz.slurm.job import Job, Order
from rocefuzz.targets import Catalog, Target


@dataclass(frozen=True)
class Task:
    folder: Path
    order: Order
    index: int
    cores: int
    catalog: Catalog
    targets: list[Target]


def _work(job: Job, index: int) -> None:
    from rocefuzz.slurm import distilling, fuzzing

    order = job.order()
    cores = int(os.environ.get("SLURM_CPUS_PER_TASK", 1))
    task = Task(job.folder, order, index, cores, *bundle.unpack(job.folder, order.targets))
    {fuzzing.KIND: fuzzing.work, distilling.KIND: distilling.work}[order.kind](task)


def main() -> None:
    """The last argument is the job's folder."""
    interrupt_on_termination()
    folder, index = Path(sys.argv[-1]), int(os.environ["SLURM_ARRAY_TASK_ID"])
    job, failure = Job(folder, folder), ""
    try:
        _work(job, index)
    except (KeyboardInterrupt, Stopped):
        console.note("Stopped by a signal; what was finished is saved.")
    except (UserError, OSError) as error:
        console.note(failure := describe(error))
    job.mark_ended(index, failure)
    sys.exit(BAD_CALL if failure else 0)

"""Runs `command.py` of the package that the first argument names."""

import argparse
import importlib
import sys

from rocefuzz.commands import options
from rocefuzz.running.processes import interrupt_on_termination
from rocefuzz.support import console
from rocefuzz.support.errors import BAD_CALL, INTERRUPTED, UserError, describe

name, *words = sys.argv[1:]
command = importlib.import_module(f"measure.{name}.command")
parser = argparse.ArgumentParser(f"ci/{name}", description=command.__doc__, allow_abbrev=False)
command.configure(parser)
options.add_jobs(parser)
interrupt_on_termination()
try:
    sys.exit(command.run(parser.parse_args(words)))
except (UserError, OSError) as error:
    console.note(f"{parser.prog}: {describe(error)}")
    sys.exit(BAD_CALL)
except KeyboardInterrupt:
    sys.exit(INTERRUPTED)

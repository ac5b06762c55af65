"""Lets `python3 -m rocefuzz` stand in for the launcher."""

import sys

from rocefuzz.cli import main

sys.exit(main())

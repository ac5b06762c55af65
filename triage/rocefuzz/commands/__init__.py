"""The table of commands.

The command NAME is the module `rocefuzz.commands.NAME` (with `_` for `-`), imported only when it is
called. The module's docstring is its `--help` text, and it defines

    def configure(parser: argparse.ArgumentParser) -> None
    def run(args: argparse.Namespace) -> int     # the exit status; may raise errors.UserError

A module that sets `TAKES_REST = True` gets the words after `--` untouched, as `args.rest`. One that
sets `FAILURE_STATUS` exits with that status, not 2, on a bad call or a UserError.
"""

COMMANDS: dict[str, str] = {
    "pcap": "check a packet capture, or turn it into seed programs",
}

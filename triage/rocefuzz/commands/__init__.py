"""The table of commands.

The command NAME is the module `rocefuzz.commands.NAME` (with `_` for `-`), imported only when it is
called. The module's docstring is its `--help` text, and it defines

    def configure(parser: argparse.ArgumentParser) -> None
    def run(args: argparse.Namespace) -> int     # the exit status; may raise errors.UserError

A module that sets `TAKES_REST = True` gets the words after `--` untouched, as `args.rest`. One that
sets `FAILURE_STATUS` exits with that status, not 2, on a bad call or a UserError.
"""

COMMANDS: dict[str, str] = {
    "fuzz": "fuzz targets, and sort what they find into buckets",
    "make-target": "keep a server's and its clients' commands as a target",
    "repro": "replay inputs, with a trace, a capture or gdb",
    "show": "print a program as text",
    "encode": "turn a program's text into the bytes that targets read",
    "minimize": "shrink a crash input within its bucket",
    "triage": "sort crash inputs and logs into one bucket for each bug",
    "buckets": "list or mute a campaign's buckets",
    "bisect": "find the commit that brought a bucket in, or fixed it",
    "corpus": "merge corpora into the smallest that keeps their coverage",
    "coverage": "measure which code a corpus reaches",
    "pcap": "check a packet capture, or turn it into seed programs",
    "exec": "run a libibverbs program with the engine as its device",
    "export-c": "write a program as a C file that needs only libibverbs",
    "compare": "run programs on the engine and on a real device, and show where they differ",
    "resources": "list the CM ids and QPs of running programs",
}

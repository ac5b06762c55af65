"""Exit statuses, and the one exception that users are meant to see."""

NOTHING_FOUND = 0
FOUND = 1
BAD_CALL = 2
INTERRUPTED = 130


class UserError(Exception):
    """A bad call, an unreadable input or a broken set-up.

    The command prints the message, which names the cause and any remedy, and exits with status 2.
    """


class SetupError(UserError):
    """A broken set-up: no other input would fare better, so the whole command ends."""

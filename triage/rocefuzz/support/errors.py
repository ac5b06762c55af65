"""Exit statuses, and the one exception that users are meant to see."""

import errno
import traceback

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


def describe(error: Exception) -> str:
    """The message for a UserError or an error of the system. Any other gets its traceback."""
    if not isinstance(error, (UserError, OSError)):
        lines = traceback.format_exception(type(error), error, error.__traceback__)
        return "this is a fault of rocefuzz itself, and no finding:\n" + "".join(lines).rstrip()
    cause = error if isinstance(error, OSError) else error.__cause__
    message = str(error)
    if isinstance(error, OSError) and error.strerror:
        message = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(cause, OSError) and cause.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"{message}; the disk is full: free some space, and run the command again"
    return message

"""Expected failures, and the exit codes that scripts rely on."""

EXIT_OK = 0
EXIT_BLOCKED = 1
EXIT_USAGE = 2
EXIT_UNVERIFIED = 3
EXIT_BUG = 70
EXIT_INTERRUPTED = 130


class UsageError(Exception):
    """Bad usage or configuration. The message names the cause and the place."""


class PolicyError(UsageError):
    """An organisation's policy is named and cannot be had. Nothing runs without it."""

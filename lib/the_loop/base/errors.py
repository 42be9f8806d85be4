"""The errors that a command reports in one line, without a traceback."""


class LoopError(Exception):
    """Part of the work failed."""

    exit_code = 1


class InputError(LoopError):
    """Bad usage, config or input. The message names the file or key, the cause and the fix."""

    exit_code = 2

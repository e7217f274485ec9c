class ShunterError(Exception):
    """A fault that the user can mend. Commands print it as one line, without a traceback."""

    exit_status = 1

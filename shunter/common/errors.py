class ShunterError(Exception):
    """An error that the user can fix. Commands print it as one line, without a traceback."""

    exit_status = 1

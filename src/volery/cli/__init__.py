"""The command line. This module imports little, so that `main` is in charge from the start."""

import atexit
import gc
import os
import signal


def main() -> None:
    # Python's own handler would print a traceback. `launch` brings it back while a command runs.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    gc.disable()  # what is being imported lives to the end
    status = 1
    # The last of the exit handlers. Python would go on to free each object, for 30 ms or more.
    atexit.register(lambda: os._exit(status))

    from volery.cli.commands import dispatch
    from volery.cli.streams import guard_streams

    guard_streams()
    try:
        dispatch()
    except SystemExit as leaving:
        status = int(leaving.code or 0)
        raise

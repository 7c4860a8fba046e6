"""The command line. Each command imports the library only when it runs."""

import atexit
import gc
import os
import sys

import cyclopts

from markova.cli.commands import app
from markova.cli.messages import escape_control_characters, render_message
from markova.errors import MarkovaError


def main() -> None:
    # What imports make all lasts. Searching it for cycles, then and at exit, takes a quarter of a short run.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    try:
        app(sys.argv[1:], print_error=False, exit_on_error=False)
        sys.stdout.flush()
        return
    except BrokenPipeError:  # the reader has had enough, as `head` does
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return
    except KeyboardInterrupt:
        sys.exit(130)
    except cyclopts.CycloptsError as error:
        message = f"{' '.join(str(error).split())} See markova --help."
    except MarkovaError as error:
        message = render_message(error.args[0])
    except OSError as error:
        message = f"{error.filename or 'The output'}: {error.strerror or error}."
    except MemoryError:
        message = "There is not enough memory for this. Use fewer rows, steps or states."
    sys.exit(f"markova: {escape_control_characters(message)}")

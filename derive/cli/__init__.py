"""The command line: arguments in, text out, and no mathematics.

Each command imports its work lazily, so that `--help` does not wait for SymPy.
"""

import gc
import os
import sys

from derive.errors import DeriveError

_YOUNG_OBJECTS = 50_000
_BUG, _INTERRUPTED = 3, 130


def main() -> None:
    """Run a command, and end with its exit status and never with a traceback."""
    # Importing SymPy makes many objects and no garbage, so collecting early only costs time.
    gc.set_threshold(_YOUNG_OBJECTS)
    try:
        sys.exit(_run())
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)
    finally:
        gc.freeze()  # The process is exiting, so skip the final collection.


def _run() -> int:
    import click  # Here, so that Ctrl-C during the imports is quiet too.

    from derive import files
    from derive.cli import console
    from derive.cli.app import app

    console.prepare_streams()
    try:
        with files.protect_inputs():
            return int(app(prog_name="derive", standalone_mode=False) or 0)
    except click.Abort:
        return _INTERRUPTED
    except click.ClickException as error:
        error.show()
    except DeriveError as error:
        console.print_error(error)
    except Exception as error:
        if os.environ.get("DERIVE_TRACEBACK"):
            raise
        message = f"this is a bug in derive: {type(error).__name__}: {error}"
        console.print_error(DeriveError(message, hint="set DERIVE_TRACEBACK=1 to see where"))
        return _BUG
    return console.BAD_INPUT

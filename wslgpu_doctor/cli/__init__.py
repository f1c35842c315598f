"""The commands: parse, call, render. Errors become messages here and nowhere else."""

# Nothing else is imported until `main` has put the import path in order.
import gc
import os
import sys
import time


def main() -> None:
    launched = time.monotonic()
    # Imports make many objects and little garbage. At the usual threshold, collecting takes a tenth of a short command.
    gc.set_threshold(100_000)
    # PYTHONPATH is meant for the user's programs. It stays as a last resort, since the tool may be installed by it.
    given = os.environ.get("PYTHONPATH")
    theirs = {os.path.abspath(folder) for folder in given.split(os.pathsep)} if given else set()
    sys.path.sort(key=theirs.__contains__)
    _fill_closed_streams()
    from wslgpu_doctor.plumbing.errors import DoctorError
    from wslgpu_doctor.system.ending_signals import exit_on_signals

    exit_on_signals()
    try:
        if sys.argv[1:3] == ["run", "--"] and sys.platform in ("linux", "win32"):
            # Importing typer would take as long as all the rest of it.
            from wslgpu_doctor.launcher.start import run

            run(sys.argv[3:], (), launched, say)
        # Imported in here, so that a Ctrl-C during the import is quiet too.
        from wslgpu_doctor.cli.app import dispatch

        dispatch("".join(sys.argv[1:2]))
    except KeyboardInterrupt:
        sys.exit(130)
    except DoctorError as error:
        _fail(str(error))
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error))
    finally:
        # Python would search every object for garbage as it ends.
        gc.freeze()


def _fill_closed_streams() -> None:
    """After `2>&-`, the next file to be opened would become standard error."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        continue
    os.close(descriptor)
    sys.stderr = sys.stderr or os.fdopen(2, "w", closefd=False)


def say(message: str) -> None:
    from wslgpu_doctor.plumbing.printable import printable

    print(f"wslgpu-doctor: {printable(message)}", file=sys.stderr, flush=True)


def _fail(message: str) -> None:
    # Output that could not be written would fail once more as the interpreter ends.
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    try:
        say(message)
    except OSError:
        os._exit(2)
    sys.exit(2)

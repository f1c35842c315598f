"""`run` puts this folder at the front of PYTHONPATH. Even Python 2.7 runs this, so it keeps to syntax that all read."""

import os
import sys

# These are Python programs that start the one that matters.
_LAUNCHERS = ("poetry", "pdm", "hatch", "pipenv", "conda", "mamba")


def _start():  # type: ignore[no-untyped-def]
    folder = os.path.dirname(os.path.abspath(__file__))
    # The settings are a second entry, so that a launcher which replaces PYTHONPATH leaves nothing of ours.
    ours = [entry for entry in sys.path if entry == folder or entry.startswith(folder + os.sep + "=")]
    for entry in ours:
        sys.path.remove(entry)
        sys.path_importer_cache.pop(entry, None)
    # Python 2 empties a module as soon as nothing refers to it.
    this_module = sys.modules.pop("sitecustomize")
    settings = None
    if os.path.basename(getattr(sys, "argv", [""])[0]) not in _LAUNCHERS:
        _restore_path(ours)  # type: ignore[no-untyped-call]
        settings = ours[-1][len(folder) + 2 :]
    missing = None
    try:
        try:
            __import__("sitecustomize")
        except ImportError as error:
            missing = error
        if settings and sys.hexversion >= 0x03070000:
            _serve(os.path.dirname(os.path.dirname(folder)), settings)  # type: ignore[no-untyped-call]
    except BaseException:
        _end_if_helper(settings)  # type: ignore[no-untyped-call]
        raise
    if missing:
        # If there is no other, this is the very error that `site` expects and ignores.
        raise missing
    return this_module


def _end_if_helper(settings):  # type: ignore[no-untyped-def]
    """On Windows the spare is started with the program's command, and must never go on to run it unasked."""
    if settings and settings.startswith("%x" % ord("!")):  # noqa: UP031
        os._exit(1)


def _restore_path(ours):  # type: ignore[no-untyped-def]
    """The launcher has added a colon only if there was a PYTHONPATH."""
    others = [entry for entry in os.environ["PYTHONPATH"].split(os.pathsep) if entry not in ours]
    if others:
        os.environ["PYTHONPATH"] = os.pathsep.join(others)
    else:
        del os.environ["PYTHONPATH"]
    if others == [""]:
        # An empty variable adds nothing to the path, but an empty entry has added the working folder.
        sys.path.remove(os.getcwd())


def _serve(probes, settings):  # type: ignore[no-untyped-def]
    site = sys.modules["site"]
    if site.ENABLE_USER_SITE:
        site.execusercustomize()
    state = set(sys.modules), dict(sys.path_importer_cache), sys.path[:]

    def forget():  # type: ignore[no-untyped-def]
        """The program finds the imports as they were. It may have modules of its own by these names."""
        for name in set(sys.modules) - state[0]:
            parent, _, child = name.rpartition(".")
            if sys.modules.pop(name) and parent in state[0]:
                vars(sys.modules[parent]).pop(child, None)
        sys.path_importer_cache.clear()
        sys.path_importer_cache.update(state[1])
        sys.path[:] = state[2]

    # Our imports must not find a json.py of the user's.
    sys.path.sort(key=lambda entry: not entry.startswith(os.path.dirname(os.__file__)))
    sys.modules["_wslgpu_doctor"] = package = type(sys)("_wslgpu_doctor")
    package.__path__ = [probes]
    try:
        __import__("_wslgpu_doctor.spare.handover", fromlist=["start"]).start(settings, state[0], forget)
    except Exception:  # noqa: BLE001
        _end_if_helper(settings)  # type: ignore[no-untyped-call]
        # The program must run, whatever went wrong here.
        forget()  # type: ignore[no-untyped-call]


_start()  # type: ignore[no-untyped-call]

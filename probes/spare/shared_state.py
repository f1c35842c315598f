"""What an import may change for the rest of the program, and that cannot be held back until it is revealed."""

from __future__ import annotations

import _signal
import sys

from .own_system import system

PYTHONS_NUMBERS = "Python's random numbers"


def random_states() -> dict[str, object]:
    """An import that draws numbers would do so after the program's seed."""
    modules = sys.modules
    states: dict[str, object] = {}
    if "random" in modules:
        states[PYTHONS_NUMBERS] = modules["random"].getstate()
    if "numpy.random" in modules:
        _, keys, *others = modules["numpy.random"].get_state()
        states["NumPy's random numbers"] = (keys.tobytes(), others)
    if "torch.random" in modules:
        states["PyTorch's random numbers"] = modules["torch.random"].get_rng_state().tolist()
    return states


def settings() -> dict[str, object]:
    root = sys.modules["logging"].root if "logging" in sys.modules else None
    return {
        "the handling of signals": [_signal.getsignal(number) for number in range(1, min(_signal.NSIG, 32))],
        "the interpreter's settings": (sys.stdout, sys.stderr, sys.excepthook, sys.getrecursionlimit()),
        **{f"the {name}": value for name, value in system.inheritance().items()},
        **({"logging": (root.level, root.handlers[:])} if root else {}),
    }


def functions() -> dict[str, object]:
    """Those of all modules and their classes, which a package may patch."""
    found: dict[str, object] = {}
    for name, module in list(sys.modules.items()):
        names = vars(module) if type(module) is type(sys) else {}
        classes = {f"{name}.{key}": vars(value) for key, value in names.items() if issubclass(type(value), type)}
        for owner, members in {name: names, **classes}.items():
            found.update({f"{owner}.{key}": id(value) for key, value in members.items() if callable(value)})
    return found


def logged_levels() -> int:
    """A logger remembers each level that it is asked for, so this grows when a module logs."""
    root = sys.modules["logging"].root if "logging" in sys.modules else None
    return sum(len(getattr(each, "_cache", ())) for each in (root, *root.manager.loggerDict.values())) if root else 0

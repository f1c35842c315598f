"""Programs that a spare interpreter could get wrong. Each is started once to learn, then changed, then compared."""

from typing import NamedTuple

# Slow enough to be worth a spare.
SLOW = "import time; time.sleep(0.15)\n"
SPARE = "spare"


class Case(NamedTuple):
    main: str
    # The rest of heavy/__init__.py, and other files.
    heavy: str = ""
    files: dict = {}  # noqa: RUF012
    # What changes after the first start.
    edits: dict = {}  # noqa: RUF012
    arguments: tuple = ()
    variables: dict = {}  # noqa: RUF012
    # The second start is from a spare, or else this is in the reason or in what the keeper has said.
    expected: str = SPARE
    # What the spare leaves to the program, if it serves the start.
    left_out: str = ""
    command: tuple = ("python", "main.py")
    stdin: str = ""
    # For bash, before it starts the command.
    shell: str = ""

    @property
    def all_files(self):
        return {"site/heavy/__init__.py": SLOW + self.heavy, "main.py": self.main, **self.files}


H = "import heavy\n"
READS = "import os\nMODE = os.environ.get('MODE')\n"
SHOWS = H + "print(heavy.MODE)\n"
LAZY = "LEVEL = 1\ndef work():\n    from . import part\n    return part.VALUE\n"
COMMAND = "#!$PYTHON\nimport sys\nfrom heavy.cli import main\nsys.exit(main())\n"
SETS_ITS_ARGUMENTS = """\
import os, sys, heavy
def main(): os.environ.update(x.split('=') for x in sys.argv[1:]); print(heavy.work())
"""
HOST = """\
import io, sys
def main():
    sys.path.append("."); sys.stderr, files = io.StringIO(), set()
    if "--trace" in sys.argv:
        sys.settrace(lambda frame, *_: files.add(frame.f_code.co_filename))
    import main
    sys.settrace(None); print(repr(sys.stderr.getvalue()), any("heavy" in file for file in files))
"""
# PyTorch leaves such a context of optree's open. It closes when Python empties the modules, in reverse order.
REGISTRY = """\
import contextlib, os, sys
os.kept, STATE = [sys.modules[__name__]], ["intact"]
@contextlib.contextmanager
def session():
    try: yield
    finally: STATE.pop()
"""
SESSION = "import os, sys, registry\nos.kept += [sys.modules[__name__]]\nOPEN = registry.session(); OPEN.__enter__()\n"
WORKERS = """\
import multiprocessing, os, sys
import heavy
def work(number):
    return number * heavy.FACTOR, __name__, os.environ.get("PYTHONPATH"), sys.argv[1:]
if __name__ == "__main__":
    with multiprocessing.get_context("METHOD").Pool(2) as pool:
        print(pool.map(work, range(3)))
"""


def part(text):
    return {"site/heavy/part.py": SLOW + text}


PROCESS = {
    "arguments": Case(H + "import sys; print(sys.argv, getattr(sys, 'orig_argv', 0))", arguments=("-x", "")),
    "odd arguments": Case(H + "import sys; print(ascii(sys.argv))", arguments=("a b", "é\udcff", "--", "x" * 9000)),
    "variables": Case(H + "import os; print(list(os.environ.items()))", variables={"RATE": "0.1"}),
    "a child's variables": Case(H + "import os; os.system('env | sort')", variables={"RATE": "0.1"}),
    "the main module": Case(
        H + "import sys; print(sorted(globals()), __file__, __spec__, __package__, type(__loader__), sys.path)"
    ),
    "the interpreter": Case(
        "import sys; print(sorted(sys.modules), sys.meta_path, sys.flags, sys.gettrace(), sys.dont_write_bytecode)\n"
        + H
        + "import builtins, os; print(sorted(sys.modules), builtins.__import__, open, os.stat, type(sys.argv))",
        heavy="import json, logging, pathlib, tempfile, subprocess, socket\n",
    ),
    "the stack": Case(H + "import traceback; traceback.print_stack()"),
    "the streams": Case(
        H + "import sys\nfor s in sys.stdin, sys.stdout, sys.stderr:\n"
        "    print(s, s.buffer, s.seekable(), s.isatty(), s.line_buffering, s.errors, vars(s))"
    ),
    "unbuffered": Case(
        H + "import os; print(1); os.write(1, b'2'); print(3)", command=("python", "-u", "-X", "dev", "main.py")
    ),
    "standard input": Case(H + "import sys; print(input(), sys.stdin.read())", stdin="one\ntwo\né"),
    "a file for its output": Case(H + "import sys; print(sys.stdout.tell(), sys.stdout.seekable())", shell="exec >out"),
    "inherited files": Case(
        H + "import os; print(os.read(7, 9), sorted(os.listdir('/dev/fd')))", shell="exec 7<main.py 3>three 4>&1"
    ),
    "closed input": Case(H + "import sys; print(sys.stdin)", shell="exec <&-", expected="stream is closed"),
    "limits": Case(H + "import os; os.system('ulimit -n')", shell="ulimit -n 1000", expected="limits"),
    "umask": Case(H + "open('made', 'w')", shell="umask 077", expected="umask"),
    "an ignored signal": Case(H + "import signal; print(signal.getsignal(1))", shell="trap '' HUP", expected="signals"),
    "signal handlers": Case(
        H
        + "import signal as s; print([s.getsignal(n) for n in range(1, 32)], s.pthread_sigmask(0, []))\n"
        + "print(s.set_wakeup_fd(-1))"
    ),
    "no children": Case(H + "import os\ntry: os.wait()\nexcept ChildProcessError: print('none')"),
    "an exit status": Case(H + "raise SystemExit(3)"),
    "an exit message": Case(H + "raise SystemExit('no data')"),
    "an abrupt exit": Case(H + "import os; print('lost'); os._exit(9)"),
    "a crash": Case(H + "import os; os.abort()"),
    "an interrupt": Case(H + "raise KeyboardInterrupt"),
    "a traceback": Case(H + "def f(): heavy.fail()\nf()", heavy="def fail(): 1 / 0\n"),
    "a missing module": Case(H + "import heavy.none"),
    "exec": Case(H + "import os; os.execv('/bin/sh', ['sh', '-c', 'echo $0; exit 4'])"),
    "pdb": Case(H + "x = 5\nbreakpoint()\nprint(x)", stdin="p x\nwhere\nx = 6\ncontinue\n"),
    "atexit": Case(
        "import atexit\natexit.register(print, 'first')\n" + H + "atexit.register(print, 'last')",
        heavy="import atexit\natexit.register(print, 'heavy')\n",
    ),
    "finalizers": Case(
        H + "import tempfile\nheavy.Log.file = open('log', 'w'); heavy.Log.file.write('kept')\n"
        "folder = tempfile.TemporaryDirectory(dir='.'); open(folder.name + '/x', 'w').close()",
        heavy="import weakref\nclass Log: pass\nweakref.finalize(Log, print, 'bye')\n",
    ),
    "a thread that outlasts it": Case(H + "import threading; threading.Timer(0.1, print, ['late']).start()"),
    "workers by fork": Case(WORKERS.replace("METHOD", "fork"), heavy="FACTOR = 3\n", arguments=("new",)),
    "workers by spawn": Case(WORKERS.replace("METHOD", "spawn"), heavy="FACTOR = 3\n", arguments=("new",)),
    "a seed": Case(
        H + "import random; random.seed(1); print(random.random())", heavy="import random; random.random()\n"
    ),
    "the hash seed": Case(
        H + "import os; print('PYTHONHASHSEED' in os.environ and hash('a'))",
        variables={"PYTHONHASHSEED": "7"},
        expected="PYTHONHASHSEED",
    ),
    "pickles": Case(H + "import pickle\nclass A(heavy.B): pass\nprint(pickle.dumps(A(), 2))", heavy="class B: pass\n"),
    "a user's path": Case(
        H + "import os, sys; print(os.environ['PYTHONPATH'], sys.path)",
        command=("env", "PYTHONPATH=a:b", "python", "main.py"),
        expected="PYTHONPATH",
    ),
    "the C locale": Case(
        H + "import os, sys; print(sorted(os.environ), sys.flags)", variables={"LANG": None}, expected=""
    ),
}
FORMS = {
    "a module": Case(
        H + "import sys; print(sys.argv, __spec__.name)", command=("python", "-m", "main"), arguments=("x",)
    ),
    "a package": Case(
        "",
        files={"app/__init__.py": H, "app/__main__.py": "from . import heavy; 1 / 0"},
        command=("python", "-m", "app"),
    ),
    "an installed module": Case(
        "", files={"site/heavy/__main__.py": "import sys; print(sys.argv[1:])"}, command=("python", "-m", "heavy")
    ),
    "code": Case("", command=("python", "-c", "import heavy, sys; print(sys.argv, sys.path)"), arguments=("x",)),
    "a console script": Case(
        "",
        files={"bin/tool": COMMAND, "site/heavy/cli.py": "import sys\ndef main(): print(sys.argv[1:]); return 5"},
        command=("tool",),
        arguments=("--fast",),
    ),
    "a command that imports by its arguments": Case(
        "",
        heavy=LAZY,
        files={
            "bin/tool": COMMAND,
            "site/heavy/cli.py": SETS_ITS_ARGUMENTS,
            **part(SLOW * 9 + READS + "VALUE = MODE"),
        },
        command=("tool",),
        arguments=("MODE=b",),
        expected="the arguments have changed",
    ),
    "a command that imports a little by its arguments": Case(
        "",
        heavy=SLOW * 9 + LAZY,
        files={"bin/tool": COMMAND, "site/heavy/cli.py": SETS_ITS_ARGUMENTS, **part(READS + "VALUE = MODE")},
        command=("tool",),
        arguments=("MODE=b",),
        left_out="import heavy.part may depend on the arguments",
    ),
    "a script with #!": Case("#!/usr/bin/env python\n" + H + "print(__file__)", command=("./main.py",)),
    "isolated": Case(H + "import os; print(sorted(os.environ))", command=("python", "-I", "main.py"), expected="-I"),
    "timed imports": Case(H, variables={"PYTHONTRACEMALLOC": "1"}, expected="report on its imports"),
    "a test runner": Case(
        "",
        heavy="import logging; log = logging.getLogger('heavy'); log.addHandler(logging.StreamHandler())",
        files={"test_a.py": H + "heavy.log.error('loaded')\nimport os; os._exit(0)"},
        command=("python", "-m", "unittest"),
        arguments=("-v",),
    ),
    "a host that replaces the streams": Case(
        "import heavy; heavy.log.error('kept')",
        heavy="import logging; log = logging.getLogger('heavy'); log.addHandler(logging.StreamHandler())",
        files={"bin/host": COMMAND.replace("heavy.cli", "host"), "site/host.py": HOST},
        command=("host",),
    ),
    "a host that is told to trace": Case(
        H,
        files={"bin/host": COMMAND.replace("heavy.cli", "host"), "site/host.py": HOST},
        command=("host",),
        arguments=("--trace",),
        expected="options have changed: --trace",
    ),
    "a host that traces": Case(
        H,
        files={"bin/host": COMMAND.replace("heavy.cli", "host"), "site/host.py": HOST},
        command=("host", "--trace"),
        expected="coverage",
    ),
    "a shell script": Case(
        "", files={"go.sh": "#!/bin/sh\nenv | sort; exit 3"}, command=("./go.sh",), expected="no Python"
    ),
    "its own sitecustomize": Case(
        H + "print(MARK)", files={"site/sitecustomize.py": "import builtins; builtins.MARK = 1"}
    ),
    "its own json.py": Case(
        "import ast, json\n" + H + "print(json.X, ast.X)", files={"json.py": "X = 1", "ast.py": "X = 2"}
    ),
}
IMPORTS = {
    "prints": Case(
        "print('before')\n" + H + "print('after')",
        heavy="import os, sys\nprint('a'); os.write(1, b'b'); print('c', flush=True); os.write(2, b'd')\n"
        "sys.stderr.write('e')\n",
    ),
    "prints within a package that is asked for by its part": Case(
        H,
        heavy="import other.part",
        files={"site/other/__init__.py": "print(1); from . import part; print(3)", "site/other/part.py": "print(2)"},
    ),
    "the order of the modules": Case(
        H + "import sys; print([name for name in sys.modules if name.startswith(('heavy', 'other'))])",
        heavy="import other.part",
        files={"site/other/__init__.py": "from . import part", "site/other/part.py": ""},
    ),
    "a context that stays open": Case(H, heavy=SESSION, files={"site/registry.py": REGISTRY}),
    "an open context in a part that is no longer used": Case(
        H + "import sys\nsys.argv[1:] or heavy.work()",
        heavy="import registry\n" + LAZY,
        files={"site/registry.py": REGISTRY, **part(SESSION + "VALUE = 1")},
        arguments=("idle",),
    ),
    "prints that never come": Case(
        "import argparse; argparse.ArgumentParser().parse_args()\n" + H,
        heavy="import atexit, shutil, textwrap; print('loaded'); atexit.register(print, 'bye')\n",
        arguments=("--help",),
    ),
    "warns": Case(
        H,
        heavy="import warnings\nwarnings.warn('own'); warnings.warn('old', DeprecationWarning)\n"
        "warnings.warn('yours', DeprecationWarning, stacklevel=2)\n",
    ),
    "warns under a filter": Case(
        "import warnings\nwarnings.filterwarnings('ignore', 'own')\n" + H + "print(warnings.filters)",
        heavy="import warnings\nwarnings.warn('own'); warnings.simplefilter('always', ImportWarning)\n"
        "warnings.warn('shown', ImportWarning); warnings.filterwarnings('ignore', 'x', append=True)\n"
        "with warnings.catch_warnings(record=True): warnings.warn('caught')\n",
    ),
    "warns inside a context": Case(
        "open(__file__)\n" + H,
        heavy="import warnings\nwith warnings.catch_warnings(): warnings.simplefilter('always'); warnings.warn('x')\n",
    ),
    "logs": Case(
        H + "heavy.log.error('later')",
        heavy="import logging\nlog = logging.getLogger('heavy'); log.addHandler(logging.StreamHandler())\n"
        "log.warning('loaded')\n",
    ),
    "sets a variable": Case(
        "import os\nprint(os.getenv('SET'))\n" + H + "print(os.getenv('SET'))",
        heavy="import os; os.environ['SET'] = '1'\n",
    ),
    "extends the path": Case(H + "import sys; print(sys.path)", heavy="import sys; sys.path.append('/vendor')\n"),
    "looks for another": Case(
        "import first\n" + H + "print(heavy.SEEN)",
        heavy="import sys; SEEN = 'first' in sys.modules\n",
        files={"site/first.py": ""},
    ),
    "reads the arguments": Case(
        H + "print(heavy.A)", heavy="import sys; A = sys.argv[1:]\n", arguments=("x",), expected="reads the arguments"
    ),
    "reads its input": Case(H + "print(heavy.A)", heavy="A = input()\n", stdin="x\n", expected="waits for something"),
    "reads a file": Case(
        H + "print(heavy.A)",
        heavy="A = open('settings').read()\n",
        files={"settings": "a"},
        edits={"settings": "b"},
        expected="settings has changed",
    ),
    "looks for a file": Case(
        H + "print(heavy.A)",
        heavy="import os; A = os.path.exists('.env')\n",
        edits={".env": ""},
        expected=".env has changed",
    ),
    "reads what the program has just written": Case(
        "import sys\nwith open('settings', 'w') as file: file.write(sys.argv[-1])\n" + H + "print(heavy.A)",
        heavy="A = open('settings').read()\n",
        files={"settings": ""},
        arguments=("b",),
        expected="settings",
    ),
    "writes a file": Case(H, heavy="open('log', 'a').write('x')\n", expected="writes a file"),
    "starts a process": Case(
        H, heavy="import subprocess; subprocess.run(['touch', 'made'])\n", expected="starts a process"
    ),
    "starts a thread": Case(
        H, heavy="import threading; threading.Timer(0.3, print, ['late']).start()\n", expected="starts a thread"
    ),
    "uses the network": Case(
        H, heavy="import socket; socket.getaddrinfo('127.0.0.1', 1)\n", expected="uses the network"
    ),
    "imports the user's code": Case(
        H + "print(heavy.plugin.A)",
        heavy="import plugin\n",
        files={"plugin.py": "A = 1"},
        edits={"plugin.py": "A = 2"},
        expected="imports plugin, which is your own code",
    ),
    "an editable install": Case(
        H + "import mine; print(mine.A)",
        files={"site/mine.pth": "$PROJECT/src", "src/mine/__init__.py": SLOW + "A = 1"},
        edits={"src/mine/__init__.py": SLOW + "A = 2"},
    ),
    "a lazy part": Case(
        H + "import sys; print(hasattr(heavy, 'part'), 'heavy.part' in sys.modules, heavy.work(), heavy.part)",
        heavy=LAZY,
        files=part("print('part'); VALUE = 1"),
    ),
    "a lazy part that is left out": Case(
        H + "import sys\nif not sys.argv[1:]: print(heavy.work())\nprint(hasattr(heavy, 'part'))",
        heavy=LAZY,
        files=part("print('part'); VALUE = 1"),
        arguments=("skip",),
    ),
    "a lazy part that draws numbers": Case(
        H + "import random; random.seed(1); print(heavy.work(), random.random())",
        heavy="import random\n" + LAZY,
        files=part("import random; VALUE = random.random()"),
        left_out="random numbers",
    ),
    "a lazy part after a setting": Case(
        H + "heavy.LEVEL = 2\nprint(heavy.work())",
        heavy=LAZY,
        files=part("from . import LEVEL as VALUE"),
        left_out="may depend on main.py:2",
    ),
    "a lazy part after a call": Case(
        H + "heavy.choose(2)\nprint(heavy.work())",
        heavy=LAZY + "def choose(level): global LEVEL; LEVEL = level\n",
        files=part("from . import LEVEL as VALUE"),
        left_out="may depend on main.py:2",
    ),
    "a lazy part after an argument's variable": Case(
        H + "import os, sys\nif sys.argv[1:]: os.environ['MODE'] = sys.argv[1]\nprint(heavy.work())",
        heavy=LAZY,
        files=part(READS + "VALUE = MODE"),
        arguments=("b",),
        left_out="reads MODE",
    ),
    "a lazy part after a package's variable": Case(
        H + "import sys; print(heavy.prepare(sys.argv[1:]), heavy.work())",
        heavy=LAZY + "import os\ndef prepare(words): os.environ.update({'MODE': w for w in words})\n",
        files=part(READS + "VALUE = MODE"),
        arguments=("b",),
    ),
    "a lazy part that logs": Case(
        H + "import logging; logging.basicConfig(level='INFO'); print(heavy.work())",
        heavy="import logging\n" + LAZY,
        files=part("import logging; VALUE = logging.getLogger('part').info('loaded')"),
        left_out="logs",
    ),
    "a lazy package that patches": Case(
        H + "import json, sys\nif not sys.argv[1:]: print(heavy.work())\nprint(json.dumps(1))",
        heavy="import json\ndef work(): import patcher\n",
        files={"site/patcher.py": SLOW + "import json; json.dumps = lambda _: 'patched'"},
        arguments=("skip",),
        left_out="json.dumps",
    ),
    "one that depends on an argument": Case(
        "import sys\nif sys.argv[1:]: import patcher\n" + H + "print(heavy.A)",
        heavy="import json; A = json.dumps(1)\n",
        files={"site/patcher.py": "import json; json.dumps = lambda _: 'patched'"},
        arguments=("patch",),
        expected="comes after main.py:2",
    ),
    "one line for all": Case(
        "import heavy; heavy.LEVEL = 2; import heavy.part; print(heavy.part.VALUE)",
        heavy=LAZY,
        files=part("from . import LEVEL as VALUE"),
        expected="comes after main.py:1",
    ),
    "one in a function": Case("def main():\n    import heavy\n    print(1)\nif __name__ == '__main__':\n    main()"),
    "one that may fail": Case("try:\n    import none\nexcept ImportError:\n    import heavy\nprint(heavy)"),
}
NEW = "now comes before"
CHANGES = {
    "the body": Case(H + "print(1)", edits={"main.py": "'Text.'\nimport os\n\n" + H + "import json\nprint(2)\n1 / 0"}),
    "a module's body": Case(
        "import model\nprint(model.f())",
        files={"model.py": "RATE = 1\n" + H + "def f(): return RATE"},
        edits={"model.py": "RATE = 2\n" + H + "def f(): return -RATE"},
    ),
    "a syntax error": Case(H, edits={"main.py": H + "def"}, expected="syntax error"),
    "a package": Case(
        H + "print(heavy.A)", "A = 1", edits={"site/heavy/__init__.py": SLOW + "A = 2"}, expected="heavy/__init__.py"
    ),
    "a new package": Case(
        H + "print(heavy.A)",
        heavy="import importlib.util; A = bool(importlib.util.find_spec('extra'))\n",
        edits={"site/extra.py": ""},
        expected="extra.py was added",
    ),
    "a file that hides a package": Case(
        H + "print(heavy.A)", "A = 1", edits={"heavy.py": "A = 2"}, expected="heavy.py"
    ),
    "a file that hides a module of Python's": Case(
        H + "print(heavy.colorsys.__file__)", "import colorsys", edits={"colorsys.py": ""}, expected="colorsys.py"
    ),
    "another file": Case(H, edits={"notes.py": "", "out/result.txt": ""}),
    "a variable that an import reads": Case(SHOWS, READS, variables={"MODE": "b"}, expected="MODE"),
    "a variable among all that an import reads": Case(
        SHOWS,
        "import os; MODE = [v for k, v in os.environ.items() if k.startswith('HEAVY_')]",
        variables={"HEAVY_A": "b"},
        expected="HEAVY_A",
    ),
    "a variable that it passes over": Case(
        SHOWS, "import os; MODE = [v for k, v in os.environ.items() if k.startswith('HEAVY_')]", variables={"RATE": "b"}
    ),
    "a copy of the variables": Case(
        H + "print(heavy.COPY.get('RATE'))",
        "import os; COPY = os.environ.copy()",
        variables={"RATE": "b"},
        expected="RATE",
    ),
    "a variable that an import reads through C": Case(
        SHOWS, "import ctypes; MODE = ctypes.CDLL(None).getenv(b'MODE') != 0", variables={"MODE": "b"}, expected="MODE"
    ),
    "a new variable before the import": Case(
        SHOWS, READS, edits={"main.py": "import os\nos.environ['MODE'] = 'b'\n" + SHOWS}, expected="have changed"
    ),
    "a fixed variable before the import": Case("import os\nos.environ['MODE'] = 'a'\n" + SHOWS, READS),
    "that variable's value": Case(
        "import os\nM = 'a'\nos.environ['MODE'] = M\n" + SHOWS,
        READS,
        edits={"main.py": "import os\nM = 'b'\nos.environ['MODE'] = M\n" + SHOWS},
        expected="have changed",
    ),
    "a default that the shell overrules": Case(
        "import os\nos.environ.setdefault('MODE', 'a')\n" + SHOWS, READS, variables={"MODE": "b"}, expected="MODE"
    ),
    "a variable from an argument": Case(
        "import os, sys\nos.environ['MODE'] = sys.argv[-1]\n" + SHOWS,
        READS,
        arguments=("b",),
        expected="comes after main.py:2",
    ),
    "a variable that a function may not reach": Case(
        "import os, sys\ndef prepare():\n    if not sys.argv[1:]: return\n    os.environ['MODE'] = 'b'\nprepare()\n"
        + SHOWS,
        READS,
        arguments=("b",),
        expected="comes after main.py:4",
    ),
    "a variable from a name that has several values": Case(
        "import os, sys\nM = 'a'\nif sys.argv[1:]: M = 'b'\nif sys.argv[2:]: M = 'c'\nos.environ['MODE'] = M\n" + SHOWS,
        READS,
        arguments=("b",),
        expected="comes after main.py:5",
    ),
    "a condition in the body": Case(
        H + "RATE = 1\nif RATE > 1: print(2)\nprint(heavy.work())",
        LAZY,
        files=part("VALUE = 1"),
        edits={"main.py": H + "RATE = 2\nif RATE > 1: print(2); print(3)\nprint(heavy.work())"},
    ),
    "a variable in a module": Case(
        "import settings\n" + SHOWS,
        READS,
        files={"settings.py": "def load(): pass\nload()"},
        edits={"settings.py": "from os import environ as e\ndef load(): e.update(MODE=str(len(e) > 0))\nload()"},
        expected=NEW,
    ),
    "a new patch": Case(
        H + "print(heavy.A)",
        "import json; A = json.dumps(1)",
        edits={"main.py": "import json\njson.dumps = hex\n" + H + "print(heavy.A)"},
        expected=NEW,
    ),
    "a new patch by a function": Case(
        H + "print(heavy.A)",
        "import json; A = json.dumps(1)",
        edits={"main.py": "import json\ndef mend(m): m.dumps = hex\nmend(json)\n" + H + "print(heavy.A)"},
        expected=NEW,
    ),
    "a new stub": Case(
        H + "print(heavy.A)",
        "import json; A = json.__name__",
        edits={"main.py": "import sys\nsys.modules['json'] = sys\n" + H + "print(heavy.A)"},
        expected=NEW,
    ),
    "a new level for a logger": Case(
        H,
        "import logging; logging.getLogger('heavy').debug('loaded')",
        edits={
            "main.py": "import logging as l\nlog = l.getLogger()\nlog.level, log.handlers = 1, [l.StreamHandler()]\n"
            + H
        },
        expected=NEW,
    ),
    "a new seed": Case(
        H + "print(heavy.A < 2)",
        "import random; A = random.random()",
        edits={"main.py": "import random\nrandom.seed(1)\n" + H + "print(heavy.A)"},
        expected=NEW,
    ),
    "a new folder": Case(
        H + "print(heavy.A)",
        "import os; A = os.getcwd()",
        edits={"main.py": "import os\nos.chdir('/')\n" + H + "print(heavy.A)"},
        expected=NEW,
    ),
    "a fixed path": Case(
        "import os, sys\nsys.path.insert(0, os.path.join(os.path.dirname(__file__), 'lib'))\n"
        "import mine\nprint(sys.path)",
        files={"lib/mine.py": H},
    ),
    "a new setting before a lazy part": Case(
        H + "print(heavy.work())",
        LAZY,
        files=part("from . import LEVEL as VALUE"),
        edits={"main.py": H + "heavy.LEVEL = 2\nprint(heavy.work())"},
        expected="may depend on main.py:2",
    ),
    "an import that is gone": Case(
        "import patcher\n" + H + "print(heavy.A)",
        "import json; A = json.dumps(1)",
        files={"site/patcher.py": "import json; json.dumps = hex"},
        edits={"main.py": H + "print(heavy.A)"},
        expected="have changed",
    ),
}
CASES = {
    f"{group}: {name}": case
    for group, cases in (("process", PROCESS), ("form", FORMS), ("import", IMPORTS), ("change", CHANGES))
    for name, case in cases.items()
}

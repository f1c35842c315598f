"""The prediction is checked against what the system's own loader does."""

import itertools
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from support.binaries import build
from wslgpu_doctor.binaries.formats import read_binary
from wslgpu_doctor.system.loader import Loader

NAME = "libcublas.so.99"


def really_loaded(program, environ):
    listing = subprocess.run([program], env={**environ, "LD_TRACE_LOADED_OBJECTS": "1"}, capture_output=True, text=True)
    place = next(line for line in listing.stdout.splitlines() if NAME in line).split(" => ")[-1].rpartition(" (")[0]
    return Path(place.strip()).resolve() if place else None


@pytest.mark.slow
@pytest.mark.parametrize(
    ("of_program", "of_library", "variable"),
    list(itertools.product([None, "rpath", "runpath"], [None, "rpath", "runpath"], [None, "LD_LIBRARY_PATH"])),
)
def test_search_order(tmp_path, of_program, of_library, variable):
    for folder in ("program", "library", "variable"):
        copy = build(tmp_path / folder / NAME)
    paths = {of_library: "${ORIGIN}/library"} if of_library else {}
    middle = build(tmp_path / "libmiddle.so", needs=[copy], **paths)
    link = [middle, "-Wl,--allow-shlib-undefined"]
    program = build(
        tmp_path / "main", needs=link, program=True, **({of_program: "$ORIGIN/program"} if of_program else {})
    )
    environ = {"LD_LIBRARY_PATH": f"{tmp_path}:{tmp_path}/variable" if variable else str(tmp_path)}

    predicted = Loader(environ).candidates(NAME, [read_binary(middle), read_binary(program)])
    assert (predicted[0].path if predicted else None) == really_loaded(program, environ)


def test_preloading_wins_and_names_what_it_shadows(tmp_path):
    own, preloaded = build(tmp_path / "own" / NAME), build(tmp_path / "pre" / NAME)
    program = build(tmp_path / "main", needs=[own], rpath="$ORIGIN/own", program=True)
    environ = {"LD_PRELOAD": str(preloaded)}
    found = Loader(environ).candidates(NAME, [read_binary(program)])
    assert [each.path for each in found] == [really_loaded(program, environ), own]


def test_a_library_for_another_processor_is_passed_over(tmp_path):
    right, wrong = build(tmp_path / "right" / NAME), build(tmp_path / "wrong" / NAME)
    content = wrong.read_bytes()
    wrong.write_bytes(content[:18] + b"\x15\0" + content[20:])
    program = build(tmp_path / "main", needs=[right], program=True)
    environ = {"LD_LIBRARY_PATH": f"{wrong.parent}:{right.parent}"}
    assert Loader(environ).candidates(NAME, [read_binary(program)])[0].path == really_loaded(program, environ) == right


def test_the_loaders_cache(tmp_path):
    library = build(tmp_path / "opt" / NAME)
    (tmp_path / "etc").mkdir()
    ldconfig = shutil.which("ldconfig", path="/sbin:/usr/sbin")
    subprocess.run(
        [ldconfig, "-X", "-i", "-C", tmp_path / "etc/ld.so.cache", "-f", os.devnull, library.parent], check=True
    )
    assert Loader({}, tmp_path).candidates(NAME) == [(library, "the loader's cache", None)]

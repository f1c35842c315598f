"""`warm --pid`, as `attach` and the live line offer it, beside a program that is stalled in cuBLAS."""

import re
import subprocess
import sys

from support.old_cuda import MULTIPLY
from support.waiting import wait_until

# It checks its own product.
PROGRAM = [sys.executable, "-c", MULTIPLY]
OFFER = re.compile(r"wslgpu-doctor (warm --pid \d+)")


def rescue(doctor, offer, cache):
    """From a terminal whose own cache is elsewhere."""
    elsewhere = cache.with_name("elsewhere")
    run = doctor(*offer[1].split(), env={"CUDA_CACHE_PATH": elsewhere})
    assert run.stdout.startswith("Warm: the driver has all"), run.stdout + run.stderr
    assert not list(elsewhere.glob("?/?/*"))
    # Alone, the program would still be compiling, so this fails unless all of its modules are cached.
    subprocess.run(PROGRAM, env=doctor.environment({"CUDA_DISABLE_PTX_JIT": "1"}), check=True)


def test_what_attach_offers_ends_the_stall(real_doctor, old_cublas, cache):
    with subprocess.Popen(PROGRAM, env=real_doctor.environment()) as program:
        try:
            wait_until(lambda: list(cache.glob("?/?/*")))
            screen = real_doctor("attach", program.pid).stdout
            assert old_cublas.name in screen and OFFER.search(screen), screen
            rescue(real_doctor, OFFER.search(screen), cache)
            assert program.wait(60) == 0
        finally:
            program.kill()


def test_what_the_live_line_offers_ends_the_stall(real_doctor, old_cublas, cache):
    with real_doctor.start("trace", "--", *PROGRAM, text=True) as tool:
        try:
            offer = next(filter(None, map(OFFER.search, tool.stderr)), None)
            assert offer, "the program ended without an offer"
            rescue(real_doctor, offer, cache)
            report = tool.communicate(timeout=60)[1]
            assert (tool.returncode, "ptx-jit" in report) == (0, True), report
        finally:
            tool.terminate()

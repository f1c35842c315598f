"""Two real ranks under torchrun."""

import pytest

from support.slow_starts import free_port

RANKS = """\
import sys, time
import torch.distributed as dist
dist.init_process_group("gloo")
if dist.get_rank() == int(sys.argv[1]):
    time.sleep(7)
dist.barrier()
"""


@pytest.mark.slow
@pytest.mark.parametrize("late", [0, 1])
def test_the_launcher_is_apart_and_the_wait_shows_whichever_rank_is_late(doctor, traced, write, torch_python, late):
    launcher = [torch_python.with_name("torchrun"), "--master-addr", "127.0.0.1", "--master-port", free_port()]
    run, report = traced(doctor, *launcher, "--nproc-per-node", 2, write("ranks.py", RANKS), late, timeout=200)
    assert run.returncode == 0, run.stderr
    imports = [stall for stall in report["stalls"] if stall["cause"] == "import"]
    assert {stall["location"] for stall in imports if stall["stage"] == "import torch"} >= {"ranks.py:2"}
    assert any("The launcher was importing" in stall["reason"] and stall["location"] is None for stall in imports)
    # Only the script's own lines: on a busy machine, PyTorch's exit takes longer than the wait.
    late_lines = [each for each in report["stalls"] if each["location"] in ("ranks.py:5", "ranks.py:6")]
    longest = max(late_lines, key=lambda each: each["seconds"])
    assert (longest["cause"], longest["location"]) == ("rendezvous-wait", "ranks.py:6")
    assert "ranks.py:5" in longest["reason"]

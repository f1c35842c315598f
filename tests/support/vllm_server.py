"""A real `vllm serve`, in a home and a temporary folder of its own. VLLM_MODEL names a small model's folder."""

import contextlib
import json
import os
import signal
import subprocess
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from support.slow_starts import free_port

# Several then fit on one GPU, and none measures the memory that the others take.
OPTIONS = ("--max-model-len=2048", "--gpu-memory-utilization=0.1", "--kv-cache-memory-bytes=1073741824")
PROMPTS = ("The capital of France is", "def fibonacci(n):", "Once upon a time")


class Server:
    def __init__(self, folder, **variables):
        self.folder, self.port, self.starts = Path(folder), free_port(), 0
        kept = {name: value for name, value in os.environ.items() if "CACHE" not in name and "BYTECODE" not in name}
        own = {"HOME": f"{folder}/home", "TMPDIR": f"{folder}/tmp", "CI": "", "VLLM_NO_USAGE_STATS": "1"}
        self.environ = kept | own | variables
        for name in ("home", "tmp"):
            (self.folder / name).mkdir(parents=True)

    def command(self, *options):
        model = self.environ["VLLM_MODEL"]
        return ["vllm", "serve", model, "--host=127.0.0.1", f"--port={self.port}", *OPTIONS, *options]

    @property
    def log(self):
        return self.folder / f"start-{self.starts}.log"

    def popen(self, command, **options):
        self.starts += 1
        with self.log.open("w") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            return subprocess.Popen(command, env=self.environ, cwd=self.folder, **streams, **options)

    @contextlib.contextmanager
    def serving(self, *options, under=(), **process_options):
        """Gives the seconds until it answers."""
        started = time.monotonic()
        with self.popen([*under, *self.command(*options)], **process_options) as process:
            try:
                while not self._is_healthy():
                    assert process.poll() is None and time.monotonic() < started + 600, self.log.read_text()[-3000:]
                    time.sleep(0.05)
                yield time.monotonic() - started
            finally:
                process.send_signal(signal.SIGTERM)
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(20)
                process.kill()

    def answers(self):
        return [self._complete(prompt, 16)["choices"][0]["text"] for prompt in PROMPTS]

    def tokens_per_second(self, clients, rounds=3):
        """Of the best round."""
        rates = []
        with ThreadPoolExecutor(clients) as pool:
            for _ in range(rounds):
                started = time.monotonic()
                answers = pool.map(lambda number: self._complete(f"Story {number}:", 128), range(clients))
                rates.append(sum(each["usage"]["completion_tokens"] for each in answers) / (time.monotonic() - started))
        return max(rates)

    def _complete(self, prompt, tokens):
        body = json.dumps({"prompt": prompt, "max_tokens": tokens, "temperature": 0, "ignore_eos": True})
        return json.loads(self._ask("/v1/completions", body.encode()))

    def _is_healthy(self):
        with contextlib.suppress(OSError):
            return self._ask("/health") is not None

    def _ask(self, path, body=None):
        request = urllib.request.Request(
            f"http://127.0.0.1:{self.port}{path}", body, {"Content-Type": "application/json"}
        )
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=120) as answer:
            return answer.read()

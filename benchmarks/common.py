"""What the benchmarks share: their options, clocks and the server that stands in for a model."""

import argparse
import contextlib
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from typing import NamedTuple

from tests.server import Server

# No library may fetch prices or send telemetry, and CPU time must not include idle BLAS threads.
OFFLINE = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "OPENBLAS_NUM_THREADS": "1",
}
# A process starts with its parent's peak memory, so a small parent starts it and reports on it.
_LAUNCHER = """
import os, sys
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print("", usage.ru_utime + usage.ru_stime, usage.ru_maxrss, file=sys.stderr)
sys.exit(os.waitstatus_to_exitcode(status))
"""


def command_line(about, *, peer=False):
    """A parser with the options that the benchmarks have in common."""
    parser = argparse.ArgumentParser(
        description=about, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--quick", action="store_true", help="less work, so rougher figures")
    if peer:
        # Not resolved: a virtual environment's interpreter is a link, and works only as one.
        parser.add_argument("--peer-python", type=os.path.abspath, help="the peers' interpreter")
    return parser


def cpu_seconds(work):
    began = time.process_time()
    work()
    return time.process_time() - began


class Finished(NamedTuple):
    """A process that has ended. Its CPU time includes that of its own children."""

    output: str
    cpu: float
    peak_mb: float

    @property
    def json(self):
        """The last line of its output."""
        return json.loads(self.output.splitlines()[-1])


def run_apart(*command, folder=None, given="", codes=(0,)):
    """Run a command, by default in an empty folder, with `given` as its standard input."""
    environment = {**os.environ, **OFFLINE}
    environment.pop("MLFLOW_TRACKING_URI", None)
    # pip compiles what it installs, so a checkout must be allowed to keep its bytecode too.
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory() as empty:
        done = subprocess.run(
            [sys.executable, "-S", "-c", _LAUNCHER, *map(str, command)],
            cwd=folder or empty,
            env=environment,
            input=given,
            capture_output=True,
            text=True,
        )
    if done.returncode not in codes:
        raise RuntimeError(f"{command} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    cpu, peak = map(float, done.stderr.split()[-2:])
    return Finished(done.stdout, cpu, peak / (2**20 if sys.platform == "darwin" else 2**10))


class Remote:
    """A scripted model server with a process of its own, so that its CPU is not counted.

    It serves for as long as this object is kept.
    """

    def __init__(self, script):
        context = multiprocessing.get_context("spawn")
        self._pipe, other = context.Pipe()
        context.Process(target=_serve, args=(other, script), daemon=True).start()
        self.base_url = self._pipe.recv()

    def calls_since_last_asked(self):
        self._pipe.send(True)
        return self._pipe.recv()


def _serve(pipe, script):
    with Server(script) as server, contextlib.suppress(EOFError):  # its Remote is gone
        pipe.send(server.base_url)
        while pipe.recv():
            pipe.send(len(server.requests))
            server.requests.clear()

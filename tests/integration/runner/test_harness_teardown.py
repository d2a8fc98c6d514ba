"""A benchmark that is killed leaves none of the harness's processes running."""

import sys

import pytest

from lab.polling import wait_until
from lab.runner.processes import process_tree
from tools.harness import ROOT
from tools.harness.servers import run_server

pytestmark = pytest.mark.slow
BENCHMARK = """
import pathlib, sys, time
from tools.harness.baseline_worker import BaselineWorker
from tools.harness.servers import run_server

with (
    run_server(["sleep", "600"], pathlib.Path(sys.argv[1])),
    BaselineWorker(pathlib.Path("lab/cases/quick.py").resolve(), "prefork") as worker,
):
    worker.wait_until_ready()
    print("started", flush=True)
    time.sleep(600)
"""


def test_sigterm_leaves_no_worker_or_server(tmp_path):
    command = [sys.executable, "-c", BENCHMARK, tmp_path / "server.log"]
    with run_server(command, tmp_path / "benchmark.log", cwd=ROOT) as benchmark:
        benchmark.wait_for_log("started")
        pids = [process.pid for process in benchmark.list_descendants()]
        assert len(pids) >= 4
        benchmark.process.terminate()
        assert wait_until(lambda: not any(map(process_tree.is_alive, pids)), 60, interval=0.05)

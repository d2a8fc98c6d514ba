import subprocess
import sys

from lab.runner.processes.supervisor_client import SupervisedService


def test_start_error_quotes_a_service_that_disconnects_before_it_logs(tmp_path):
    script = "import os, sys, time; os.close(1); time.sleep(0.05); sys.exit('No gevent here.')"
    with (
        (tmp_path / "service.log").open("w") as log,
        subprocess.Popen(
            [sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=log
        ) as child,
    ):
        child.stdout.read()
        service = SupervisedService("The worker", tmp_path / "service.sock", child.pid)
        error = service.make_start_error()
    assert str(error) == "The worker could not start. No gevent here."

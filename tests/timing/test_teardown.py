import os
import subprocess
import tempfile

import pytest

from lab.polling import wait_until
from lab.runner.processes import process_tree
from tools.harness.command import EXECUTABLE, write_files

pytestmark = pytest.mark.slow

TASK = """
    import pathlib, time
    from celery import shared_task

    @shared_task
    def block():
        pathlib.Path("running").touch()
        time.sleep(600)
"""


def test_everything_is_gone_within_3_s_of_sigkill(tmp_path):
    write_files(tmp_path, {"tasks.py": TASK})
    command = [EXECUTABLE, "run", "tasks.py:block", "--pool=prefork"]
    with tempfile.TemporaryDirectory() as directory:
        environment = {**os.environ, "TMPDIR": directory}
        with subprocess.Popen(command, cwd=tmp_path, env=environment) as caller:
            is_running = wait_until((tmp_path / "running").exists, 60)
            pids = [process.pid for process in process_tree.find_descendants(caller.pid)]
            caller.kill()
        assert is_running
        assert wait_until(lambda: not any(map(process_tree.is_alive, pids)), 3)
        assert os.listdir(directory) == []

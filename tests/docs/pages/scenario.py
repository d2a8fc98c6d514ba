"""Drive a worker session through tasks that have names of the test's choosing."""

import re

from lab.polling import wait_until

_TASK_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


class Scenario:
    """After the session ends, `scenario[name]` is the recorded task that was sent as `name`."""

    def __init__(self, session):
        self.session = session
        self.results = {}

    def send(self, name, queue, task_name, *args, **options):
        self.results[name] = self.session.task(task_name).apply_async(args, queue=queue, **options)

    def start(self, name, *args, **options):
        """Send a task, and wait until its body has started."""
        self.send(name, *args, **options)
        self.session.wait_until_started(self.results[name])

    def get_file(self, name, suffix):
        """Return the scratch file `TASK_ID.suffix`, with which a task and the test synchronize."""
        return self.session.scratch(f"{self.results[name].id}.{suffix}")

    def wait_for_file(self, name, suffix):
        assert wait_until(self.get_file(name, suffix).exists, 60), f"{name}: no {suffix} file"

    def wait_for_state(self, name, state):
        result = self.results[name]
        assert wait_until(lambda: result.state == state, 60, interval=0.05), (name, result.state)

    def release(self, name):
        self.get_file(name, "release").touch()

    def __getitem__(self, name):
        return self.session.report.task(self.results[name].id)

    def get_log(self, *names):
        """Return the log of the worker that ran these tasks, without the other tasks' lines."""
        task_ids = {self.results[name].id for name in names}
        lines = self.session.report.logs[self[names[0]].attempts[0].queue].splitlines()
        return "\n".join(
            line for line in lines if not (match := _TASK_ID.search(line)) or match[0] in task_ids
        )

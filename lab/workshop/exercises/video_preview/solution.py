"""Kill the child on the way out.

The timeout interrupted `wait()` and left the process running. `subprocess.run`
kills its child on any exception; so does `process.kill()` in a `finally`. `with
Popen(...)` does not: it waits. If a shell runs the command, killing the shell
may leave the command running.
"""

import subprocess

from celery import Celery

from lab.workshop.services import converter, save

app = Celery("videos")


@app.task(time_limit=0.5)
def make_preview(video: str) -> None:
    subprocess.run(converter(video), check=True)
    save(video, "ready")

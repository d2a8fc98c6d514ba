"""Published after it failed.

Symptom: `make_preview` times out on a long video, on time, and the user is told
so. A second later the preview appears anyway. On a bad day the machine fills up
with converters.

Goal: when the limit passes, the task fails and its converter stops. A short
video is still converted before the task returns. Keep the limit.

Deployment: one gevent worker.
"""

import subprocess

from celery import Celery

from lab.workshop.services import converter, save

app = Celery("videos")


@app.task(time_limit=0.5)
def make_preview(video: str) -> None:
    process = subprocess.Popen(converter(video))
    if process.wait() != 0:
        raise RuntimeError(f"Could not convert {video}")
    save(video, "ready")

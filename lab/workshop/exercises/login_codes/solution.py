"""Move the task that holds the loop, not its victim.

A gevent worker has one thread. While `render` has it, the worker cannot even
take the next message from the broker. `render` is one call with nowhere to
yield, so it needs a process of its own. An entry in `task_routes` does the same
as `queue=`.
"""

from celery import Celery

from lab.workshop.services import post, render, save

app = Celery("portal")


@app.task(time_limit=0.5)
def send_code(phone: str, code: str) -> None:
    post(f"https://sms.example/{phone}", code)


@app.task(queue="cpu")
def build_report(month: str, figures: str) -> None:
    save(month, render(figures))

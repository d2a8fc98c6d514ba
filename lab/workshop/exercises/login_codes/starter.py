"""Login codes arrive late.

Symptom: `send_code` takes a few milliseconds, but at the end of each month
codes arrive seconds late. Its own code has not changed, and the SMS gateway is
healthy.

Goal: codes go out while a report is being built, and the report is still saved
and reported as SUCCESS. Codes come in bursts of hundreds, so they stay on
gevent. Keep their limit.

Deployment: a gevent worker on the default queue, and a prefork worker on the
queue "cpu".
"""

from celery import Celery

from lab.workshop.services import post, render, save

app = Celery("portal")


@app.task(time_limit=0.5)
def send_code(phone: str, code: str) -> None:
    post(f"https://sms.example/{phone}", code)


@app.task
def build_report(month: str, figures: str) -> None:
    save(month, render(figures))

"""Put cleanup in `finally`.

`gevent.Timeout` is a `BaseException`, so `except Exception` never ran.
`finally` runs on every way out and lets the exception carry on, so Celery still
stores FAILURE. Keep it short: no second limit guards it. A killed worker runs
no cleanup at all, so a real lock needs an expiry as well.
"""

from celery import Celery

from lab.workshop.services import download, lock, save, unlock

app = Celery("accounts")


@app.task(time_limit=0.5)
def export(account: str) -> None:
    lock(account)
    try:
        statement = download(f"https://ledger.example/{account}")
        save(account, statement)
    finally:
        unlock(account)

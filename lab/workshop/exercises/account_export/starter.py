"""The lock that stays locked.

Symptom: `export` locks an account while it copies the statement. After an
export times out, the account stays locked until someone frees it by hand,
although the task has a handler for that.

Goal: the lock is held during the work and released once, however the task ends.
An export that times out or breaks is still reported as FAILURE. Keep the limit.

Deployment: one gevent worker.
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
    except Exception:
        unlock(account)
        raise
    unlock(account)

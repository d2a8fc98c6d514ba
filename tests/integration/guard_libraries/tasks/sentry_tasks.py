"""Tasks under Sentry's Celery, Django and logging integrations. Events stay in this process."""

import logging
import time

import django
import sentry_sdk
from app import app
from celery.exceptions import SoftTimeLimitExceeded
from django.conf import settings
from django.db import connection
from sentry_sdk.integrations.logging import LoggingIntegration

events = []


class ListTransport(sentry_sdk.Transport):
    def capture_envelope(self, envelope):
        if event := envelope.get_event():
            events.append(event)


settings.configure(
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}}
)
sentry_sdk.init(
    "http://key@127.0.0.1/1",
    transport=ListTransport,
    traces_sample_rate=1,
    integrations=[LoggingIntegration(event_level=logging.ERROR)],
)
django.setup()


@app.task(name="query_until_soft_limit")
def query_until_soft_limit():
    """Return whether the soft limit arrived. The queries end after 5 s of CPU time without it."""
    deadline = time.process_time() + 5
    try:
        while time.process_time() < deadline:
            with connection.cursor() as cursor:
                cursor.execute("select 1")
    except SoftTimeLimitExceeded:
        return True
    return False


@app.task(name="list_integrations")
def list_integrations():
    connection.cursor().execute("select 1")
    return list(sentry_sdk.get_client().integrations)


@app.task(name="wait_for_supplier")
def wait_for_supplier():
    time.sleep(600)


@app.task(name="take_events")
def take_events():
    taken_events = events.copy()
    events.clear()
    return taken_events

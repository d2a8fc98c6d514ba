"""`lab.page_url`, which works both in a task and in the process that sends it."""

import os

from celery_timeout_agent import task_helpers
lazy from lab.runner.processes.http_proxy import get_proxy_variables
lazy from lab.runner.runtime import get_runtime


def page_url(text: str = "page", *, delay: float = 0, drip: float = 0, repeat: int = 1) -> str:
    """Call the task helper in a worker. Elsewhere, use this process's own HTTP server."""
    if task_helpers.PAGES_URL_VARIABLE not in os.environ and (base_url := get_runtime().pages_url):
        os.environ.update(get_proxy_variables())
        return task_helpers.build_page_url(base_url, text, delay, drip, repeat)
    return task_helpers.page_url(text, delay=delay, drip=drip, repeat=repeat)


page_url.__doc__ = task_helpers.page_url.__doc__

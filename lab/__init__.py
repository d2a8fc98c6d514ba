"""Learn why Celery's time limits fail, on live workers.

Importing this starts no process, and each name is imported on first use. In IPython it also
registers the `%%tasks` magic and the live timeline.
"""

import sys
lazy from typing import Any

lazy from celery_timeout_agent import guard as guard
lazy from celery_timeout_agent.task_helpers import burn, effect, scratch
lazy from lab.api import run, workers
lazy from lab.errors import LabError
lazy from lab.notebook.display import source, table
lazy from lab.notebook.extension import register_extension
lazy from lab.notebook.interact import interact
lazy from lab.notebook.predictions import predict
lazy from lab.rendering.charts import bar_chart, line_chart
lazy from lab.report import Report, load
lazy from lab.runner.config import Worker
lazy from lab.runner.page_url import page_url

__all__ = [
    "LabError",
    "Report",
    "Worker",
    "bar_chart",
    "burn",
    "effect",
    "interact",
    "line_chart",
    "load",
    "page_url",
    "predict",
    "run",
    "scratch",
    "source",
    "table",
    "workers",
]


def __dir__() -> list[str]:
    return __all__


def load_ipython_extension(shell: Any) -> None:
    register_extension(shell)


if "IPython" in sys.modules and sys.modules["IPython"].get_ipython():
    load_ipython_extension(sys.modules["IPython"].get_ipython())

"""`celery-lab run` on projects as people really write them."""

import pytest

from tools.harness.command import write_files

SWALLOWING_MODULE = """
    import time

    def lookup(seconds=600):
        try:
            time.sleep(seconds)
        except:
            pass
"""
DJANGO = {
    "manage.py": 'import os\nos.environ.setdefault("DJANGO_SETTINGS_MODULE", "site_.settings")',
    "site_/__init__.py": "",
    "site_/settings.py": """
        SECRET_KEY = "test"
        INSTALLED_APPS = ["shop"]
        DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}}
        DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
        CELERY_TASK_SOFT_TIME_LIMIT, CELERY_TASK_TIME_LIMIT = 0.5, 1
        CELERY_TASK_ALWAYS_EAGER = True
        CELERY_RESULT_BACKEND = "django-db"
        CELERY_TASK_DEFAULT_QUEUE = "shop"
    """,
    "site_/celery.py": """
        from celery import Celery
        app = Celery("site_")
        app.config_from_object("django.conf:settings", namespace="CELERY")
        app.autodiscover_tasks()
    """,
    "shop/__init__.py": "",
    "shop/models.py": "from django.db import models\nclass Order(models.Model): pass",
    "shop/net.py": SWALLOWING_MODULE,
    "shop/tasks.py": """
        from celery import shared_task
        from .models import Order
        from .net import lookup

        @shared_task
        def fetch():
            lookup()
    """,
}
PACKAGE = {
    "src/crawl/__init__.py": "",
    "src/crawl/celery.py": """
        from celery import Celery
        app = Celery(task_soft_time_limit=0.5, task_time_limit=1,
                     task_serializer="pickle", result_serializer="pickle",
                     accept_content=["pickle"], task_routes={"*": {"queue": "elsewhere"}})
    """,
    "src/crawl/net.py": SWALLOWING_MODULE,
    "src/crawl/jobs/__init__.py": "",
    "src/crawl/jobs/pages.py": """
        from celery import shared_task
        from ..net import lookup

        @shared_task(bind=True, name="pages.get")
        def fetch(self):
            lookup()
            return object
    """,
}
LIMIT_FLAGS = ["--soft-time-limit=.5", "--time-limit=1"]
FLAT = {
    "net.py": SWALLOWING_MODULE,
    "tasks.py": """
        from celery import Celery, Task, shared_task
        from net import lookup

        worker = Celery()

        @worker.task
        def unlimited(seconds, *, times):
            for _ in range(times):
                lookup(seconds)

        @worker.task(soft_time_limit=300)
        def long_soft_limit():
            lookup()

        class Fetch(Task):
            soft_time_limit, time_limit = 0.5, 1
            def run(self):
                lookup()

        worker.register_task(Fetch())
    """,
}


@pytest.mark.parametrize(
    ("files", "cwd", "arguments"),
    [
        (FLAT, ".", ["tasks.py:Fetch"]),
        (FLAT, ".", ["tasks.py:unlimited", "--args=[600]", '--kwargs={"times":1}', *LIMIT_FLAGS]),
        (PACKAGE, ".", ["src/crawl/jobs/pages.py:fetch"]),
        (PACKAGE, "src", ["crawl.jobs.pages:pages.get", "--app", "crawl"]),
        (DJANGO, ".", ["shop.tasks:fetch"]),
        (DJANGO, "..", ["my café/shop/tasks.py:fetch"]),
    ],
)
def test_handler_is_found(run_in_process, tmp_path, files, cwd, arguments):
    """Prefork raises the soft limit, so that recording the handler does not race its SIGKILL."""
    project = tmp_path / "my café"
    write_files(project, files)
    runs = run_in_process(*arguments, "--pool=gevent", "--pool=prefork", cwd=project / cwd).runs
    for run in runs:
        finding = run["findings"][0]
        assert (finding["kind"], finding["function"]) == ("timeout-swallowed", "lookup")
        assert (finding["file"][-6:], finding["line"], finding["source"]) == (
            "net.py",
            7,
            "except:",
        )
    assert [run["pool"] for run in runs] == ["gevent", "prefork"]


def test_hard_limit_flag_drops_a_longer_soft_limit(run_in_process, tmp_path):
    write_files(tmp_path, FLAT)
    (run,) = run_in_process("tasks:long_soft_limit", "--time-limit=0.5", "--pool=prefork").runs
    assert (run["time_limit"], run["soft_time_limit"]) == (0.5, None)
    writes = [event for event in run["record"]["events"] if event["kind"] == "writing"]
    assert writes[0]["exception"] == "TimeLimitExceeded"


def test_file_with_a_bom_crlf_and_accents(run_in_process, tmp_path):
    source = "from celery import shared_task\nimport time\n@shared_task(time_limit=0.2)\n"
    source += "def café():\n    try: time.sleep(600)\n    except: pass  # déjà\n"
    (tmp_path / "queue.py").write_text(source, encoding="utf-8-sig", newline="\r\n")
    finding = run_in_process("queue.py:café").runs[0]["findings"][0]
    assert (finding["line"], finding["source"]) == (6, "except: pass  # déjà")

"""A Django project that uses the `celery_lab` fixture, as files by path."""

PROJECT_FILES = {
    "manage.py": """
        import os, sys
        from django.core.management import execute_from_command_line

        os.environ["DJANGO_SETTINGS_MODULE"] = "shop.settings"
        execute_from_command_line(sys.argv)
    """,
    "shop/__init__.py": "from .celery import app",
    "shop/celery.py": """
        import os
        from celery import Celery

        os.environ.setdefault("DJANGO_SETTINGS_MODULE", "shop.settings")
        app = Celery("shop")
        app.config_from_object("django.conf:settings", namespace="CELERY")
        app.autodiscover_tasks()
    """,
    "shop/settings.py": """
        from pathlib import Path

        BASE_DIR = Path(__file__).parents[1]
        SECRET_KEY = "for tests"
        INSTALLED_APPS = ["orders"]
        MAILERS = {
            "default": {
                "BACKEND": "django.core.mail.backends.filebased.EmailBackend",
                "OPTIONS": {"file_path": BASE_DIR / "sent-mail"},
            }
        }
        CURRENCY, LIMITS, LEGACY = "USD", {"items": 1}, True

        def build_database(name, **test):
            return {"ENGINE": "django.db.backends.sqlite3", "NAME": BASE_DIR / name, "TEST": test}

        DATABASES = {
            "default": build_database("default.development", NAME="test_default.sqlite3"),
            "replica": build_database("replica.development", MIRROR="default"),
            "archive": build_database("archive.development", NAME=BASE_DIR / "test_archive"),
            "memory": build_database("memory.development"),
            "unused": build_database("unused.development"),
        }
    """,
    "orders/__init__.py": "",
    "orders/models.py": """
        from django.db import models

        class Order(models.Model):
            note = models.TextField()
            details = models.JSONField(default=dict)
    """,
    "orders/management/commands/add_order.py": """
        from django.core.management import BaseCommand
        from orders.models import Order

        class Command(BaseCommand):
            requires_system_checks = []

            def handle(self, **options):
                Order.objects.create(note="subprocess")
    """,
    "orders/tasks.py": """
        import subprocess, sys
        from celery import shared_task
        from django.conf import settings
        from django.core.mail import send_mail
        from orders.models import Order

        @shared_task
        def copy_orders(source, destination):
            for order in Order.objects.using(source).all():
                Order.objects.using(destination).create(note=f"copy of {order.note}")

        @shared_task
        def run_subprocesses():
            for environment in None, {}:
                command = [sys.executable, settings.BASE_DIR / "manage.py", "add_order"]
                subprocess.run(command, env=environment, cwd="/", check=True)

        @shared_task
        def write_and_ignore_errors():
            for alias in settings.DATABASES:
                try:
                    Order.objects.using(alias).create(note="stray")
                except Exception:
                    pass

        @shared_task
        def read_settings():
            send_mail("Invoice", "", "shop@example.invalid", ["buyer@example.invalid"])
            return [settings.CURRENCY, settings.LIMITS, hasattr(settings, "LEGACY")]
    """,
    "pytest.ini": """
        [pytest]
        DJANGO_SETTINGS_MODULE = shop.settings
        filterwarnings = error
    """,
}

# Each of these runs a worker.
LIVE_TESTS = """
    import pytest
    from lab import LabError
    from orders import tasks
    from orders.models import Order

    def list_notes(alias="default"):
        return [order.note for order in Order.objects.using(alias).all()]

    @pytest.mark.django_db(transaction=True, databases=["default", "replica", "archive"])
    def test_aliases_and_mirrors(celery_lab):
        Order.objects.create(note="committed")
        report = celery_lab.run(tasks.copy_orders, args=["replica", "archive"], pool="prefork")
        assert report.state == "SUCCESS", report.log
        assert list_notes("archive") == ["copy of committed"]

    def test_subprocesses(celery_lab, transactional_db):
        report = celery_lab.run("orders.tasks:run_subprocesses", max_seconds=120)
        assert report.state == "SUCCESS", report.log
        assert list_notes() == ["subprocess"] * 2

    def test_overridden_settings_and_no_database(celery_lab, settings, monkeypatch):
        settings.CURRENCY = "EUR"
        monkeypatch.setitem(settings.LIMITS, "items", 5)
        del settings.LEGACY
        report = celery_lab.run(tasks.read_settings)
        assert report.result == ["EUR", {"items": 5}, False], report.log

    def test_refusal_that_the_task_ignores(celery_lab, db):
        with pytest.raises(LabError) as error:
            celery_lab.run(tasks.write_and_ignore_errors)
        error.match("'default': the test is inside a transaction")
        error.match("'unused': .* is not a test database")
        assert list_notes() == []
"""

# These read the state that a worker would get.
STATE_TESTS = """
    import os, pickle
    from unittest import mock

    import pytest
    from django.db import connection, transaction
    from celery_timeout_agent.probe import django_databases
    from celery_timeout_agent.testing.errors import FixtureError

    @pytest.fixture
    def read_state(celery_lab, tmp_path):
        def write_and_read():
            celery_lab._prepare_environment(tmp_path)
            content = (tmp_path / django_databases.STATE_FILE).read_bytes()
            return django_databases.TestState(*pickle.loads(content))

        return write_and_read

    def test_no_database_access(read_state):
        state = read_state()
        assert state.databases == {}
        assert "django_db(transaction=True)" in state.refusal_reasons["default"]

    def test_only_the_tests_own_aliases(read_state, transactional_db, worker_id, monkeypatch):
        expected_name = os.path.abspath(f"test_default.sqlite3_{worker_id}")
        connection.ensure_connection()
        monkeypatch.chdir("/")
        state = read_state()
        assert [database["NAME"] for database in state.databases.values()] == [expected_name]
        assert "databases=['default', 'archive']" in state.refusal_reasons["archive"]

    @pytest.mark.django_db(databases=["default", "replica"])
    def test_mirror_of_a_database_in_a_transaction(read_state):
        assert "inside a transaction" in read_state().refusal_reasons["replica"]

    def test_atomic_block(read_state, transactional_db):
        with transaction.atomic():
            assert "inside a transaction" in read_state().refusal_reasons["default"]

    @pytest.mark.django_db(transaction=True, databases=["default", "memory"])
    def test_in_memory_database(read_state):
        reason = read_state().refusal_reasons["memory"]
        assert 'give it a file: DATABASES["memory"]["TEST"]' in reason

    def test_unblocked_development_database(read_state, django_db_blocker):
        with django_db_blocker.unblock():
            assert "is not a test database" in read_state().refusal_reasons["unused"]

    def test_setting_that_cannot_be_sent(read_state, settings):
        settings.GATEWAY = mock.Mock()
        with pytest.raises(FixtureError, match="settings.GATEWAY"):
            read_state()
"""

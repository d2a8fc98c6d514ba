"""The `celery_lab` fixture in a Django project, whose own tests are in project.py."""

import subprocess
import sys

import pytest

from tests.docs.pages import markdown_parsing
from tests.integration.pytest_django.project import LIVE_TESTS, PROJECT_FILES, STATE_TESTS
from tools.harness.command import write_files

pytestmark = pytest.mark.slow


@pytest.fixture
def run_pytest(tmp_path):
    """Run tests in the project. They must open no development database, and send no e-mail."""
    directory = tmp_path / "ma boutique é"

    def write_and_run(files, *arguments):
        write_files(directory, PROJECT_FILES | files)
        command = [sys.executable, "-m", "pytest", "--tb=short", *arguments]
        process = subprocess.run(command, cwd=directory, capture_output=True, text=True)
        assert process.returncode == 0, process.stdout + process.stderr
        # SQLite creates a database's file on connecting.
        assert [*directory.glob("*.development"), *directory.glob("sent-mail/*")] == []
        return process.stdout

    return write_and_run


def test_worker_uses_the_test_databases_or_is_refused(run_pytest):
    files = {"test_live.py": LIVE_TESTS, "test_state.py": STATE_TESTS}
    assert "11 passed" in run_pytest(files, "--numprocesses=1", "--no-migrations")


def test_without_pytest_django_only_a_declared_test_database_is_open(run_pytest):
    files = {
        "pytest.ini": "",
        "shop/settings.py": f"""{PROJECT_FILES["shop/settings.py"]}
        DATABASES["archive"]["NAME"] = DATABASES["archive"]["TEST"]["NAME"]
        """,
        "test_plain.py": """
            import os, lab, pytest

            def test_refusal(celery_lab):
                with pytest.raises(lab.LabError) as error:
                    celery_lab.run("orders/tasks.py:write_and_ignore_errors")
                error.match("'default': .*Install pytest-django")
                assert "'archive'" not in str(error.value)
                assert os.path.exists("test_archive")
        """,
    }
    assert "1 passed" in run_pytest(files, "-p", "no:django")


def test_documented_example_with_settings_that_conftest_configures(run_pytest):
    files = {
        "pytest.ini": "",
        "conftest.py": """
            from django.conf import settings

            def pytest_configure():
                database = {"ENGINE": "django.db.backends.sqlite3", "NAME": "other.development"}
                database["TEST"] = {"NAME": "test.sqlite3"}
                settings.configure(INSTALLED_APPS=["orders"], DATABASES={"default": database})
        """,
        "test_orders.py": markdown_parsing.extract_titled_blocks("audit.md")["test_orders.py"],
    }
    assert "1 passed" in run_pytest(files)

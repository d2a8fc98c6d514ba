"""The lab and the agent, installed outside the checkout. No index has either of them."""

import csv
import json
import os
import sys
from pathlib import Path

import pytest

import celery_timeout_agent
from lab.version import VERSION
from tests.packaging.helpers import (
    PINS,
    copy_project,
    create_venv,
    get_site_packages,
    install_in_new_venv,
    link_bytecode,
    list_distributions,
)
from tools.harness.command import write_files
from tools.harness.environments import UV, get_interpreter, install_packages, run_command
from tools.harness.jupyter import WIDGET_EXTENSIONS
from tools.harness.servers import make_user_environment

pytestmark = pytest.mark.slow
LAB, AGENT = "celery-timeout-lab", "celery-timeout-agent"
VENDOR_DIRECTORY = "celery_timeout_lab.vendor"


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    directory = copy_project(tmp_path_factory.mktemp("repository"))
    git = ["git", "-C", directory, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in ["init"], ["add", "."], ["commit", "--message", "Snapshot"]:
        run_command(*git, *arguments, env=os.environ | {"GIT_CONFIG_GLOBAL": os.devnull})
    return directory


@pytest.fixture(scope="module")
def wheels(repository, tmp_path_factory):
    """Each distribution's wheel. uv builds it from the sdist, so this tests the sdist too."""
    output_directory = tmp_path_factory.mktemp("dist")
    for project in repository, repository / "agent":
        run_command(
            *(UV, "build", "--system-certs", "--python", sys.executable),
            *("--out-dir", output_directory, project),
        )
    return {
        name: output_directory / f"{name.replace('-', '_')}-{VERSION}-py3-none-any.whl"
        for name in (LAB, AGENT)
    }


@pytest.fixture(scope="module")
def wheel_prefix(wheels, tmp_path_factory):
    return install_in_new_venv(tmp_path_factory.mktemp("wheel"), wheels[LAB])


def run_installed_command(prefix, home_directory, *arguments, check=True, **variables):
    environment = make_user_environment(home_directory) | variables
    command = prefix / "bin" / "celery-lab"
    return run_command(command, *arguments, check=check, cwd=home_directory, env=environment)


def run_demo(prefix, home_directory, **variables):
    """Check the states that the demo reports, and return the description of its Redis."""
    process = run_installed_command(prefix, home_directory, "demo", "--json", **variables)
    report = json.loads(process.stdout)
    states = {(run["target"], run["pool"]): run["state"] for run in report["runs"]}
    assert len(states) == 10
    assert states["sleep", "gevent"] == states["cpu-loop", "prefork"] == "FAILURE"
    assert states["bare-except", "gevent"] == states["soft-limit", "gevent"] == "SUCCESS"
    return report["environment"]["server"]


def find_import_root(prefix, module_name):
    """Return the `sys.path` entry that provides the package `module_name`, or None."""
    script = f"import {module_name}; print({module_name}.__path__[0])"
    process = run_command(prefix / "bin" / "python", "-I", "-c", script, check=False)
    if f"No module named '{module_name}'" in process.stderr:
        return None
    assert process.returncode == 0, process.stderr
    return Path(process.stdout.strip()).parent


def test_lab_and_agent_have_the_same_version():
    assert celery_timeout_agent.__version__ == VERSION


def test_demo_runs_from_the_wheel_without_redis_on_path(wheel_prefix, tmp_path):
    assert run_demo(wheel_prefix, tmp_path, PATH=str(wheel_prefix / "bin")).startswith("Valkey")


def test_wheel_installs_the_whole_product_but_not_the_agent_distribution(wheel_prefix):
    installed = list_distributions(wheel_prefix)
    assert {LAB, "jupyterlab", "matplotlib", "pytest"} <= installed
    assert AGENT not in installed
    for name in WIDGET_EXTENSIONS:
        assert (wheel_prefix / "share/jupyter/labextensions" / name / "package.json").is_file()
    assert (get_site_packages(wheel_prefix) / "lab/notebook/interact/form.js").is_file()


def test_wheel_gives_a_learner_the_same_files_as_the_checkout(wheel_prefix, tmp_path):
    def read_learner_files(prefix, home_directory):
        run_installed_command(prefix, home_directory, "start", "--no-launch")
        directory = home_directory / "my-lab"
        paths = filter(Path.is_file, directory.rglob("*"))
        return {str(path.relative_to(directory)): path.read_bytes() for path in paths}

    from_wheel = read_learner_files(wheel_prefix, tmp_path / "wheel")
    assert "lessons/01-one-second-limit.ipynb" in from_wheel
    assert from_wheel == read_learner_files(Path(sys.prefix), tmp_path / "checkout")


def test_demo_runs_from_a_git_url(repository, tmp_path):
    prefix = install_in_new_venv(tmp_path / "venv", f"git+{repository.as_uri()}")
    assert AGENT not in list_distributions(prefix)
    assert run_demo(prefix, tmp_path).startswith("Redis")


def test_editable_install_imports_from_the_clone_and_copies_no_source(repository, tmp_path):
    install_packages(create_venv(tmp_path), "--no-deps", "--editable", repository)
    assert find_import_root(tmp_path, "lab") == repository
    assert find_import_root(tmp_path, "celery_timeout_agent") == repository / "agent"
    directories = filter(Path.is_dir, get_site_packages(tmp_path).iterdir())
    assert [path.name for path in directories if path.name != "__pycache__"] == [
        f"celery_timeout_lab-{VERSION}.dist-info"
    ]


@pytest.mark.parametrize("uninstalled", [LAB, AGENT])
@pytest.mark.parametrize("install_order", [(LAB, AGENT), (AGENT, LAB)], ids=" then ".join)
def test_uninstalling_one_distribution_leaves_the_other_intact(
    wheels, install_order, uninstalled, tmp_path
):
    site_packages = get_site_packages(create_venv(tmp_path))
    for name in install_order:
        install_packages(tmp_path, "--no-index", "--no-deps", wheels[name])
    assert find_import_root(tmp_path, "celery_timeout_agent") == site_packages

    run_command(UV, "pip", "uninstall", "--python", tmp_path, uninstalled)
    agent_root = site_packages if uninstalled == LAB else site_packages / VENDOR_DIRECTORY
    assert find_import_root(tmp_path, "celery_timeout_agent") == agent_root
    assert find_import_root(tmp_path, "lab") == (None if uninstalled == LAB else site_packages)
    (remaining,) = site_packages.glob("*.dist-info")
    recorded_paths = [row[0] for row in csv.reader((remaining / "RECORD").read_text().splitlines())]
    assert [path for path in recorded_paths if not (site_packages / path).exists()] == []


def test_lab_uses_a_separately_installed_agent_only_if_the_versions_match(wheels, tmp_path):
    prefix = install_in_new_venv(tmp_path / "venv", *wheels.values())
    arguments = ["run", "quick", "--time-limit", "60", "--json"]
    (run,) = json.loads(run_installed_command(prefix, tmp_path, *arguments).stdout)["runs"]
    assert run["state"] == "SUCCESS"

    version_file = get_site_packages(prefix) / "celery_timeout_agent" / "__init__.py"
    version_file.unlink()  # It is a hard link into uv's cache.
    version_file.write_text('__version__ = "0.0.1"\n')
    process = run_installed_command(prefix, tmp_path, *arguments, check=False)
    assert process.returncode == 2
    assert "celery-timeout-agent 0.0.1 is installed" in process.stderr


def test_agent_needs_only_celery_on_python_3_11(repository, tmp_path):
    base_python = get_interpreter("celery-5.2")
    celery_prefix = create_venv(tmp_path / "celery", base_python)
    prefix = create_venv(tmp_path / "agent", base_python)
    install_packages(celery_prefix, "celery")
    install_packages(prefix, repository / "agent")
    assert list_distributions(prefix) == list_distributions(celery_prefix) | {AGENT}

    def import_modules(names):
        script = f"import sys, {', '.join(names)}; assert sys.version_info[:2] == (3, 11)"
        run_command(prefix / "bin" / "python", "-I", "-c", script)

    agent_root = repository / "agent"
    module_names = {
        ".".join(path.relative_to(agent_root).with_suffix("").parts).removesuffix(".__init__")
        for path in agent_root.rglob("*.py")
    }
    guard_names = {name for name in module_names if name.startswith("celery_timeout_agent.guard")}
    redis_names = {
        f"celery_timeout_agent.probe.{name}"
        for name in ("instrumentation.redis_transport", "worker")
    }
    pytest_names = {f"celery_timeout_agent.{name}" for name in ("pytest_plugin", "testing.client")}
    import_modules(sorted(module_names - guard_names - redis_names - pytest_names))
    install_packages(prefix, "gevent")
    import_modules(sorted(guard_names))
    install_packages(prefix, "celery[redis]")
    import_modules(sorted(redis_names))


def run_pytest(prefix, directory, *arguments, **variables):
    command = [prefix / "bin" / "python", "-m", "pytest", "-W", "error", *arguments]
    environment = make_user_environment(directory) | variables
    return run_command(*command, check=False, cwd=directory, env=environment).stdout


def test_fixture_works_on_python_3_11_with_only_the_agent(wheels, wheel_prefix, tmp_path):
    prefix = create_venv(tmp_path / "venv", get_interpreter("celery-5.2"))
    install_packages(prefix, f"{wheels[AGENT]}[pytest]")
    files = {
        "pytest.ini": "[pytest]\npythonpath = .",
        "lab/__init__.py": "raise ImportError('The lab imported a package of the project.')",
        "tasks.py": """
            import sys, celery

            @celery.shared_task
            def get_prefix():
                return sys.prefix
        """,
        "test_tasks.py": """
            import sys, tasks

            def test_worker_runs_in_this_environment(celery_lab):
                assert sys.version_info[:2] == (3, 11)
                assert celery_lab.run(tasks.get_prefix, pool="prefork").result == sys.prefix
        """,
    }
    write_files(tmp_path / "mon projet é", files)
    output = run_pytest(prefix, tmp_path / "mon projet é", PATH=os.defpath)
    assert "The celery-lab command is not on PATH. From a clone" in output
    output = run_pytest(prefix, tmp_path / "mon projet é", PATH=f"{os.defpath}:{wheel_prefix}/bin")
    assert "1 passed" in output, output


@pytest.mark.parametrize("names", [(LAB,), (AGENT,), (LAB, AGENT)], ids=" and ".join)
def test_fixture_is_registered_once(wheels, names, tmp_path):
    prefix = create_venv(tmp_path / "venv")
    install_packages(prefix, *PINS, "pytest")
    install_packages(prefix, "--no-index", "--no-deps", *(wheels[name] for name in names))
    link_bytecode(prefix)
    module = "lab.pytest_plugin" if LAB in names else "celery_timeout_agent.testing.client"
    source = f"""
        def test_fixture(celery_lab, request):
            assert len(request._fixturemanager.getfixturedefs("celery_lab", request.node)) == 1
            assert type(celery_lab).__module__ == {module!r}
    """
    write_files(tmp_path / "project", {"test_fixture.py": source})
    # The order of entry points is that of a directory listing. `-p` loads one of them first.
    first_plugins = {LAB: "celery_lab", AGENT: "celery_timeout_agent.pytest_plugin"}
    for name in names:
        output = run_pytest(prefix, tmp_path / "project", "-p", first_plugins[name])
        assert "1 passed" in output, output

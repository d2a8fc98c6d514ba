"""Binder without a container engine: repo2docker plans the image, and its steps run here."""

import os
import re
import tempfile
from pathlib import Path

import pytest

from tests.packaging.helpers import copy_project, link_bytecode
from tools.harness import ROOT
from tools.harness.environments import (
    BIN_DIRECTORY,
    EnvironmentSpec,
    create_environment,
    find_micromamba,
    run_command,
)
from tools.harness.jupyter import JupyterClient
from tools.harness.jupyterlab import NotebookPanel
from tools.harness.servers import make_user_environment, reserve_port, run_server

pytestmark = pytest.mark.slow
NOBODY_ID = 65534
BINDER_JUPYTERLAB = "jupyterlab==4.5.11"  # From the lock file of repo2docker 2026.12.0.
LESSON_PATH = "my-lab/lessons/01-one-second-limit.ipynb"


@pytest.fixture(scope="module")
def directory():
    # Another user cannot enter pytest's temporary directory.
    with tempfile.TemporaryDirectory() as path:
        yield Path(path)


@pytest.fixture(scope="module")
def home_directory(directory):
    return copy_project(directory / "home")


@pytest.fixture(scope="module")
def dockerfile(home_directory):
    user = ["--user-id", "1000", "--user-name", "jovyan"]
    return run_command(BIN_DIRECTORY / "repo2docker", "--no-build", *user, home_directory).stdout


@pytest.fixture(scope="module")
def process_options(dockerfile, directory, home_directory):
    """Run the image's unprivileged steps, and return the `Popen` options of its user."""
    # The name of the environment's lock file has the Python version that runtime.txt requested.
    python_version = ".".join(re.search(r"environment-2epy-2d(\d+)-2e(\d+)", dockerfile).groups())
    notebook_prefix = directory / "notebook"
    spec = EnvironmentSpec([f"python={python_version}"], [BINDER_JUPYTERLAB])
    create_environment(notebook_prefix, spec, compile_bytecode=False)
    micromamba = Path(find_micromamba()).copy_into(directory, preserve_metadata=True)
    environment = make_user_environment(home_directory, notebook_prefix / "bin") | {
        "NB_PYTHON_PREFIX": str(notebook_prefix),
        "CONDA_DIR": str(directory / "conda"),
        "MAMBA_ROOT_PREFIX": str(directory / "conda"),
        "MAMBA_EXE": str(micromamba),
        "TMPDIR": str(directory),
        "UV_COMPILE_BYTECODE": "false",  # `link_bytecode` is cheaper.
    }
    options = {"cwd": home_directory, "env": environment}
    if os.geteuid() == 0:
        # Only directories: the files are hard links into caches.
        for path, _, _ in directory.walk():
            os.chown(path, NOBODY_ID, NOBODY_ID)
        options.update(user=NOBODY_ID, group=NOBODY_ID, extra_groups=[])
    for step in re.findall(r"(?m)^RUN (.*)", dockerfile.partition("# Run assemble scripts")[2]):
        run_command("sh", "-c", step.replace("chmod +x", "test -x"), **options)
    link_bytecode(directory / "conda" / "envs" / "lab")
    return options


@pytest.fixture(scope="module")
def jupyter_url(process_options, directory):
    """Binder's own JupyterLab, on one core."""
    with reserve_port() as port:
        command = [
            *("taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))),
            *("jupyter", "lab", "--no-browser", "--ip=127.0.0.1", f"--port={port}"),
            "--LabApp.extension_manager=readonly",
        ]
        with run_server(command, directory / "log", **process_options) as server:
            yield server.wait_for_jupyter_url()


def test_image_has_redis_and_the_project_before_post_build(dockerfile):
    steps = [
        "--no-install-recommends redis-server",
        "src/ ${REPO_DIR}/",
        "RUN ./.binder/postBuild",
    ]
    assert sorted(steps, key=dockerfile.index) == steps


@pytest.mark.usefixtures("process_options")
def test_targets_of_launch_links_exist_and_belong_to_the_user(home_directory):
    lessons = [f"lessons/{path.name}" for path in (ROOT / "notebooks").glob("*.ipynb")]
    assert lessons
    for name in "welcome.ipynb", "exercises.ipynb", *lessons:
        assert (home_directory / "my-lab" / name).stat().st_uid != 0


def test_link_without_a_file_opens_the_welcome_page_which_shows_the_player(jupyter_url, page):
    page.set_default_timeout(120_000)
    page.goto(jupyter_url)
    output = NotebookPanel(page, "Celery Timeout Lab").run_cell("lab.run(")
    output.get_by_role("button", name="Next step").first.click()


def test_lesson_one_runs_unprivileged_on_one_core(jupyter_url):
    jupyter = JupyterClient.from_url(jupyter_url)
    with jupyter.start_kernel(LESSON_PATH) as kernel:
        output = "\n".join(map(kernel.execute_cell, jupyter.read_code_cells(LESSON_PATH)))
        assert "row saved" in output
        assert "TimeLimitExceeded" in output

        kernel.execute_cell("import os, sys")
        assert kernel.execute_cell("os.geteuid() != 0, len(os.sched_getaffinity(0))") == "(True, 1)"
        python_version = kernel.execute_cell("print(*sys.version_info[:2], sep='.')")
        assert python_version.strip() == (ROOT / ".python-version").read_text().strip()
        assert "Usage: celery-lab" in kernel.execute_cell("!celery-lab --help")

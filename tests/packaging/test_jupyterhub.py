"""The JupyterHub recipe of docs/workshop/classroom.md, on a real hub."""

import os
import re
import secrets
import sys
import tomllib

import pytest
from packaging.specifiers import SpecifierSet

from lab.polling import wait_until
from tests.packaging.helpers import copy_project, install_in_new_venv
from tools.harness import ROOT
from tools.harness.environments import get_interpreter, get_program, run_command
from tools.harness.jupyter import WIDGET_EXTENSIONS, JupyterClient
from tools.harness.servers import (
    START_TIMEOUT_SECONDS,
    make_user_environment,
    reserve_port,
    run_server,
)

pytestmark = pytest.mark.slow

# Directories replace the recipe's Unix accounts. Its other settings are unchanged.
CONFIG_OVERRIDES = """
c.JupyterHub.authenticator_class = "null"
c.JupyterHub.spawner_class = "simple"
c.SimpleLocalProcessSpawner.home_dir_template = {home_template!r}
c.Spawner.args = ["--allow-root"]
c.JupyterHub.port, c.JupyterHub.hub_port, c.Spawner.port = {public_port}, {hub_port}, {user_port}
c.ConfigurableHTTPProxy.api_url = "http://127.0.0.1:{proxy_port}"
c.JupyterHub.services = [{{"name": "test", "api_token": "{token}"}}]
scopes = ["admin:users", "admin:servers", "access:servers"]
c.JupyterHub.load_roles = [{{"name": "test", "services": ["test"], "scopes": scopes}}]
"""
PYTEST_CELL = """%%sh
cd "$HOME"
echo 'def test_run(celery_lab): assert celery_lab.run("quick", time_limit=60).finished' > test_a.py
celery-lab --help && pytest -q --color=no test_a.py
"""


@pytest.fixture
def hub(tmp_path):
    """The hub's public URL, and a token with which to start and use learners' servers."""
    prefix = install_in_new_venv(tmp_path / "venv", f"{copy_project(tmp_path / 'clone')}[hub]")
    environment = make_user_environment(tmp_path, get_program("configurable-http-proxy").parent)
    token = secrets.token_hex()
    with (
        reserve_port() as public_port,
        reserve_port() as hub_port,
        reserve_port() as proxy_port,
        reserve_port() as user_port,
    ):
        overrides = CONFIG_OVERRIDES.format(
            home_template=str(tmp_path / "{username}"),
            public_port=public_port,
            hub_port=hub_port,
            proxy_port=proxy_port,
            user_port=user_port,
            token=token,
        )
        recipe = (ROOT / "deploy" / "jupyterhub_config.py").read_text()
        (tmp_path / "jupyterhub_config.py").write_text(recipe + overrides)
        command = [prefix / "bin" / "jupyterhub"]
        with run_server(command, tmp_path / "log", cwd=tmp_path, env=environment) as server:
            server.wait_for_log("JupyterHub is now running")
            yield f"http://127.0.0.1:{public_port}", token


def test_recipe_gives_a_learner_a_working_copy_of_the_course(hub, tmp_path):
    url, token = hub
    admin = JupyterClient(f"{url}/hub", token)
    admin.send_request("POST", "api/users/learner")
    admin.send_request("POST", "api/users/learner/server")
    assert wait_until(
        lambda: admin.send_request("GET", "api/users/learner").json()["servers"][""]["ready"],
        START_TIMEOUT_SECONDS,
        interval=0.2,
    )

    learner = JupyterClient(f"{url}/user/learner", token)
    redirect = learner.send_request("GET", "", allow_redirects=False)
    assert redirect.headers["Location"].startswith("/user/learner/lab/tree/my-lab/welcome.ipynb")
    assert learner.list_extensions() >= WIDGET_EXTENSIONS
    assert (tmp_path / "learner" / "my-lab" / "exercises.ipynb").is_file()
    with learner.start_kernel("my-lab/welcome.ipynb") as kernel:
        (welcome_cell,) = learner.read_code_cells("my-lab/welcome.ipynb")
        assert "SUCCESS" in kernel.execute_cell(welcome_cell)
        # Lesson 17 calls both commands, and this environment has neither `dev` nor `site`.
        assert "1 passed" in kernel.execute_cell(PYTEST_CELL)


def test_recipe_does_not_use_the_systems_python(tmp_path):
    """Here, as on Debian 12, `python3` is 3.11."""
    page = (ROOT / "docs/workshop/classroom.md").read_text()
    recipe = re.search(r"(?s)```sh\n(.*?)```", page)[1]
    (create_command,) = re.findall(r".* -m venv .*", recipe)
    assert set(re.findall(r"\S*(?:pip|jupyterhub)(?=\s)", recipe)) == {
        "/opt/lab/bin/pip",
        "/opt/lab/bin/jupyterhub",
    }
    directories = [get_interpreter("celery-5.2").parent, os.path.dirname(sys._base_executable)]
    command = create_command.replace("/opt/lab", "--without-pip lab")
    process = run_command(
        *("/bin/sh", "-ec", f"python3 --version; {command}; lab/bin/python --version"),
        cwd=tmp_path,
        env={"PATH": os.pathsep.join(map(str, directories))},
    )
    system_version, lab_version = re.findall(r"Python (\S+)", process.stdout)
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    supported_versions = SpecifierSet(project["requires-python"])
    assert system_version not in supported_versions
    assert lab_version in supported_versions

"""A first run in a fresh clone, with only Python and make."""

import json
import re
import sys

import pytest

from tests.packaging.helpers import copy_project, link_bytecode, list_distributions
from tools.harness.environments import UV, run_command
from tools.harness.jupyter import JupyterClient
from tools.harness.servers import make_user_environment, reserve_port, run_server

pytestmark = pytest.mark.slow
MAKE = ("make", f"PYTHON={sys.executable}")


def test_make_demo_and_make_lab_install_only_what_each_needs(tmp_path):
    clone = copy_project(tmp_path / "clone")
    environment = make_user_environment(tmp_path / "home") | {
        "UV_CACHE_DIR": run_command(UV, "cache", "dir").stdout.strip(),
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    options = {"cwd": clone, "env": environment}

    output = run_command(*MAKE, "demo", **options).stdout
    assert re.search(r"(?m)^Case +gevent +prefork", output)
    assert (clone / "timelines" / "bare-except.svg").is_file()
    assert list(clone.glob("lab/__pycache__/*.pyc")), "make must not pass on the variable above."
    assert not {"ipython", "jupyterlab", "matplotlib", "pytest"} & list_distributions(
        clone / ".venv"
    )

    del environment["PYTHONDONTWRITEBYTECODE"]
    command = clone / ".venv" / "bin" / "celery-lab"
    assert "ok      eventlet pool" in run_command(command, "doctor", **options).stdout
    run_command(command, "start", "--no-launch", **options)
    check = run_command(command, "check", "--json", "1", check=False, **options)
    (result,) = json.loads(check.stdout)["exercises"]
    assert result["expectations"][0]["status"] == "met", "The exercise must load and run."

    # `make lab` would install and launch in one step, with no chance to link bytecode between.
    run_command(*MAKE, ".venv/.installed-lab", **options)
    link_bytecode(clone / ".venv")
    installed = list_distributions(clone / ".venv")
    assert {"jupyterlab", "matplotlib", "pytest"} <= installed
    assert not {"mkdocs", "mypy", "playwright"} & installed
    with reserve_port() as port:
        environment.update(JUPYTER_PORT=str(port), BROWSER="true")
        with run_server([*MAKE, "lab"], tmp_path / "lab.log", **options) as server:
            jupyter = JupyterClient.from_url(server.wait_for_jupyter_url())
            assert "import lab" in jupyter.read_code_cells("welcome.ipynb")[0]
            assert "Installing" not in server.read_log()


def test_make_passes_the_index_in_pip_conf_to_uv(tmp_path):
    clone = copy_project(tmp_path / "clone")
    # Skip the installation of uv, which pip would also request from the empty index.
    run_command(UV, "venv", "--seed", "--system-certs", "--python", sys.executable, clone / ".venv")
    (clone / ".venv" / "bin" / "uv").symlink_to(UV)
    (clone / ".venv" / ".installed-uv").touch()
    index_command = [sys.executable, "-u", "-m", "http.server", "--bind", "127.0.0.1", "0"]
    with run_server(index_command, tmp_path / "index.log", cwd=tmp_path) as index:
        port = index.wait_for_log(r"port (\d+)")[1]
        config_file = tmp_path / "pip.conf"
        config_file.write_text(f"[global]\nindex-url = http://127.0.0.1:{port}/simple\n")
        environment = make_user_environment(tmp_path / "home") | {
            "PIP_CONFIG_FILE": str(config_file),
            "PIP_INDEX_URL": "",
            "UV_DEFAULT_INDEX": "",
        }
        assert run_command(*MAKE, "demo", check=False, cwd=clone, env=environment).returncode != 0
        assert "GET /simple/" in index.read_log()

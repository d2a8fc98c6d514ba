"""The Compose project without an engine: its file is validated, and its commands run here."""

import json
import re
from contextlib import ExitStack
from pathlib import Path

import pytest
import redis
import requests

from lab.polling import wait_until
from tools.harness import ROOT
from tools.harness.environments import BIN_DIRECTORY, get_program, run_command
from tools.harness.jupyter import JupyterClient
from tools.harness.servers import make_user_environment, reserve_port, run_server
from tools.harness.site_build import get_built_site

pytestmark = pytest.mark.slow
DOCKERFILE = (ROOT / "deploy" / "Dockerfile").read_text()


def load_services(*options):
    command = [get_program("docker-compose"), *options, "config", "--format", "json"]
    process = run_command(*command, cwd=ROOT)
    assert not process.stderr
    return json.loads(process.stdout)["services"]


@pytest.fixture(scope="module")
def services():
    return load_services("--profile", "crawler")


def test_crawler_starts_only_with_its_profile(services):
    crawler_names = {name for name in services if "crawl" in services[name].get("working_dir", "")}
    assert crawler_names
    assert crawler_names == services.keys() - load_services().keys()


def test_no_service_is_exposed_beyond_loopback_or_runs_as_root(services):
    image_user = re.findall(r"(?m)^USER (\S+)", DOCKERFILE.rpartition("\nFROM ")[2])[-1]
    for name, service in services.items():
        assert all(port.get("host_ip") == "127.0.0.1" for port in service.get("ports", [])), name
        assert service.get("user", image_user if "build" in service else "root") != "root", name


def test_dockerfile_gives_its_user_every_mount_point(services):
    owned_paths = re.search(r"install --directory --owner learner \S+ \S+ (.*)", DOCKERFILE)[1]
    volumes = [volume for service in services.values() for volume in service.get("volumes", [])]
    assert {volume["target"] for volume in volumes} == set(owned_paths.split())
    assert services["lab"]["volumes"][0]["target"] in services["lab"]["command"]


def test_build_context_has_the_dockerfile_and_every_tracked_file(services):
    builds = [service["build"] for service in services.values() if "build" in service]
    dockerfiles = {Path(build["context"], build["dockerfile"]).read_text() for build in builds}
    assert dockerfiles == {DOCKERFILE}
    # Docker anchors each pattern at the root, and git does so only after a slash.
    excludes = [f"--exclude=/{pattern}" for pattern in (ROOT / ".dockerignore").read_text().split()]
    assert run_command("git", "ls-files", "--cached", "--ignored", *excludes, cwd=ROOT).stdout == ""


class LocalProject:
    """Starts services as local processes. Only hosts, ports and paths are changed."""

    def __init__(self, services, directory, stack):
        self.services, self.directory, self.stack = services, directory, stack
        self.redis_port, self.site_port, self.proxy_port, lab_port = (
            stack.enter_context(reserve_port()) for _ in range(4)
        )
        self.site_directory = get_built_site()
        self._server_count = 0
        (directory / "pages").mkdir()
        self._replacements = {
            "redis:6379": f"127.0.0.1:{self.redis_port}",
            "site:8000": f"127.0.0.1:{self.site_port}",
            "0.0.0.0": "127.0.0.1",
            "6379": self.redis_port,
            "8000": self.site_port,
            "8888": lab_port,
            "/home/learner": directory / "home",
            "/srv/pages": directory / "pages",
            "/srv/site": self.site_directory,
            "/srv/crawler": ROOT / re.search(r"COPY (\S+) /srv/crawler", DOCKERFILE)[1],
        }

    def start_service(self, name, command=None):
        service = self.services[name]
        environment = make_user_environment(self.directory / "home", BIN_DIRECTORY)
        for variable, value in service.get("environment", {}).items():
            environment[variable] = "127.0.0.1" if value == "site" else self._localize_text(value)
        # As Docker does for a host that has a proxy. This one refuses every connection.
        environment["http_proxy"] = f"http://127.0.0.1:{self.proxy_port}"
        working_directory = self._localize_text(service.get("working_dir", "/home/learner"))
        options = {"env": environment, "cwd": working_directory}
        argv = list(map(self._localize_text, command or service["command"]))
        self._server_count += 1
        log_path = self.directory / f"{self._server_count}-{name}.log"
        server = self.stack.enter_context(run_server(argv, log_path, **options))
        if "healthcheck" in service:
            health_argv = list(map(self._localize_text, service["healthcheck"]["test"][1:]))
            assert wait_until(
                lambda: run_command(*health_argv, check=False, **options).returncode == 0,
                60,
                interval=0.1,
            ), server.read_log()
        return server

    def _localize_text(self, text):
        pattern = "|".join(map(re.escape, self._replacements))
        return re.sub(pattern, lambda match: str(self._replacements[match[0]]), text)


@pytest.fixture(scope="module")
def project(services, tmp_path_factory):
    with ExitStack() as stack:
        project = LocalProject(services, tmp_path_factory.mktemp("compose"), stack)
        project.start_service("redis")
        project.start_service("site")
        yield project


@pytest.fixture(scope="module")
def workers(project):
    """Two of each, as `--scale fetch=2 --scale parse=2` starts."""
    workers = {}
    for name in "fetch", "parse":
        # Compose cannot scale a service that has one of these, or its replicas share a node name.
        assert not {"container_name", "hostname", "ports"} & project.services[name].keys()
        workers[name] = [project.start_service(name), project.start_service(name)]
    replicas = workers["fetch"] + workers["parse"]
    for worker in replicas:
        worker.wait_for_log(r" ready\.")
    yield workers
    for worker in replicas:  # Their warm shutdowns then overlap.
        worker.process.terminate()


def test_crawler_parses_every_page_of_the_site_once(project, workers):
    crawl = project.start_service("crawl")
    assert crawl.process.wait(180) == 0, crawl.read_log()

    root_url = f"http://127.0.0.1:{project.site_port}/"
    titles = dict(re.findall(r"(?m)^ok +(\S+) +(.*)", crawl.read_log()))
    page_urls = {
        root_url + path.relative_to(project.site_directory).as_posix().removesuffix("index.html")
        for path in project.site_directory.rglob("index.html")
    }
    assert page_urls <= titles.keys()
    assert "A 1 s limit, a 3 s task" in titles[f"{root_url}lessons/01-one-second-limit/"]

    def list_completed_tasks(name):
        logs = "".join(worker.read_log() for worker in workers[name])
        return re.findall(r"Task crawler\.(\w+)\S+ succeeded", logs)

    # A worker logs a success after it has stored the result.
    wait_until(lambda: len(list_completed_tasks("parse")) >= len(titles), 60, interval=0.1)
    for name, pool in ("fetch", "gevent"), ("parse", "prefork"):
        assert list_completed_tasks(name) == [name] * len(titles)
        for worker in workers[name]:
            assert f"({pool})" in worker.read_log()
            assert "succeeded" in worker.read_log(), "Each replica must take a share of the tasks."


@pytest.mark.usefixtures("workers")
def test_crawl_fails_if_a_page_cannot_be_fetched(project):
    *command, root_url = project.services["crawl"]["command"]
    crawl = project.start_service("crawl", [*command, f"{root_url}no-such-page"])
    assert crawl.process.wait(60) == 1
    assert "404" in crawl.read_log()
    assert "Parsed 0 pages; 1 failed." in crawl.read_log()


def test_jupyterlab_requires_its_token_and_uses_the_redis_service(project):
    jupyter = JupyterClient.from_url(project.start_service("lab").wait_for_jupyter_url())
    assert requests.get(f"{jupyter.base_url}/api/contents", timeout=60).status_code == 403
    with redis.Redis("127.0.0.1", project.redis_port) as client, client.monitor() as monitor:
        assert "SUCCESS" in jupyter.run_notebook("welcome.ipynb")
        client.echo("sentinel")
        commands = iter(lambda: monitor.next_command()["command"], "ECHO sentinel")
        assert any(command.lower().startswith("lpush celery-lab:") for command in commands)

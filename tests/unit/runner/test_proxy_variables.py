import os
import types
from unittest import mock
from urllib import request

import pytest
from requests.utils import get_environ_proxies

from celery_timeout_agent.task_helpers import build_no_proxy_variables
from lab.runner.processes import http_proxy

PROXY_URL = "http://proxy.invalid:3128"


@pytest.mark.parametrize(
    ("variables", "expected_lowercase", "expected_uppercase"),
    [
        ({}, "127.0.0.1", "127.0.0.1"),
        ({"no_proxy": "a"}, "a,127.0.0.1", "a,127.0.0.1"),
        ({"no_proxy": "", "NO_PROXY": "b"}, "b,127.0.0.1", "b,127.0.0.1"),
        ({"no_proxy": "a", "NO_PROXY": "b"}, "a,127.0.0.1", "b,127.0.0.1"),
        ({"no_proxy": "127.0.0.10"}, "127.0.0.10,127.0.0.1", "127.0.0.10,127.0.0.1"),
        ({"no_proxy": "127.0.0.1,a"}, "127.0.0.1,a", "127.0.0.1,a"),
        ({"NO_PROXY": "*"}, "*", "*"),
    ],
)
@pytest.mark.parametrize("name", ["http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"])
def test_existing_exemptions_are_kept(name, variables, expected_lowercase, expected_uppercase):
    assert build_no_proxy_variables({name: PROXY_URL, **variables}) == {
        "no_proxy": expected_lowercase,
        "NO_PROXY": expected_uppercase,
    }


def test_nothing_is_set_without_a_proxy():
    assert build_no_proxy_variables({"no_proxy": "a"}) == {}


@pytest.fixture
def get_macos_variables(monkeypatch):
    """Call `get_proxy_variables` with the two system calls of macOS replaced."""

    def get_variables(system_proxies, **environment):
        exceptions = ("*.local", "169.254/16", "10.*", "192.168.1.5", "wiki.example.com")
        settings = {"exclude_simple": True, "exceptions": exceptions}
        with monkeypatch.context() as patch, mock.patch.dict(os.environ, environment, clear=True):
            patch.setattr(http_proxy, "sys", types.SimpleNamespace(platform="darwin"))
            patch.setattr(request, "getproxies", lambda: system_proxies)
            patch.setattr(request, "_get_proxy_settings", lambda: settings, raising=False)
            return http_proxy.get_proxy_variables()

    return get_variables


def test_macos_system_proxy_keeps_its_exceptions(get_macos_variables):
    direct_hosts = ["127.0.0.1", "localhost", "printer.local", "169.254.1.1", "10.1.2.3"]
    direct_hosts += ["192.168.1.5", "wiki.example.com"]
    with mock.patch.dict(os.environ, get_macos_variables({"http": PROXY_URL}), clear=True):
        assert [host for host in direct_hosts if get_environ_proxies(f"http://{host}/")] == []
        for host in "example.com", "192.168.1.6":
            assert get_environ_proxies(f"http://{host}/")["http"] == PROXY_URL


def test_variables_override_the_macos_system_proxy(get_macos_variables):
    assert get_macos_variables({"http": PROXY_URL}, https_proxy="http://other.invalid") == {}


def test_a_forked_worker_never_reads_the_macos_settings(get_macos_variables):
    with mock.patch.dict(os.environ, get_macos_variables({}), clear=True):
        assert request.getproxies_environment().keys() == {"no"}

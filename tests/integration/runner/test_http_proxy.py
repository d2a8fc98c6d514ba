"""Requests to `page_url()` bypass an HTTP proxy, and all other requests still use it."""

import http.server
import os
import threading
from unittest import mock

import pytest
import requests

import lab
from tools.harness.command import run_celery_lab

# Only the proxy can answer for this host.
REMOTE_URL = "http://remote.invalid/"
TASKS = """
    import os, subprocess, sys, urllib.request
    import httpx, requests
    from lab import page_url

    SCRIPT = "import sys, urllib.request as r; print(r.urlopen(sys.argv[1]).read().decode())"

    @app.task
    def fetch_with_each_client(url):
        return [
            requests.get(url).text,
            httpx.get(url).text,
            urllib.request.urlopen(url).read().decode(),
            subprocess.check_output([sys.executable, "-S", "-c", SCRIPT, url], text=True).strip(),
        ]

    @app.task(time_limit=1)
    def fetch_slow_page():
        return requests.get(page_url(delay=600)).text

    @app.task
    def fetch_after_setting_proxy(proxy_url, remote_url):
        os.environ["http_proxy"] = proxy_url
        return [requests.get(url).text for url in (page_url("direct"), remote_url)]
"""


class ProxyHandler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"proxied")

    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="module")
def proxy_url():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), ProxyHandler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(autouse=True)
def environment_without_proxies():
    """`page_url` sets variables too, so all of `os.environ` is restored."""
    variables = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
    with mock.patch.dict(os.environ, variables, clear=True):
        yield


@pytest.mark.parametrize(
    ("pool", "proxy_variable", "exemptions"),
    [
        ("gevent", "http_proxy", {"NO_PROXY": "intranet.invalid"}),
        ("prefork", "HTTP_PROXY", {"no_proxy": "intranet.invalid"}),
    ],
)
def test_only_the_labs_pages_bypass_the_proxy(
    define_tasks, proxy_url, pool, proxy_variable, exemptions
):
    os.environ.update({proxy_variable: proxy_url, **exemptions})
    fetch, fetch_slow_page, _ = define_tasks(TASKS)
    with lab.workers(worker=lab.Worker(pool, concurrency=1)) as session:
        assert fetch.delay(lab.page_url("direct")).get(timeout=60) == ["direct"] * 4
        assert fetch.delay(REMOTE_URL).get(timeout=60) == ["proxied"] * 4
        fetch_slow_page.delay()
    assert session.report.tasks[-1].state == "FAILURE"
    assert session.report.tasks[-1].result_after >= 1


def test_proxy_that_the_application_sets_is_bypassed_too(define_tasks, proxy_url):
    fetch = define_tasks(TASKS)[-1]
    with lab.workers(worker="solo"):
        assert fetch.delay(proxy_url, REMOTE_URL).get(timeout=60) == ["direct", "proxied"]


def test_the_calling_process_bypasses_all_proxy(define_tasks, proxy_url):
    os.environ.update(all_proxy=proxy_url)
    define_tasks(TASKS)
    with lab.workers(worker="solo"):
        assert requests.get(lab.page_url("direct"), timeout=60).text == "direct"
    assert requests.get(REMOTE_URL, timeout=60).text == "proxied"


@pytest.mark.slow
def test_doctor_reports_the_proxy_without_its_password(proxy_url):
    process = run_celery_lab("doctor", http_proxy=proxy_url.replace("//", "//user:hunter2@"))
    assert process.returncode == 0, process.stdout
    assert "page_url() responds, and bypasses your proxy" in process.stdout
    assert "hunter2" not in process.stdout + process.stderr

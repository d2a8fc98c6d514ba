import functools
import json
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tools.harness.site_build import get_built_site

BROWSER_TIMEOUT_MS = 60_000
# Chromium blocks a request to any other origin, and logs an error to the console.
CONTENT_SECURITY_POLICY = "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:"
EMPTY_SEARCH_INDEX = {
    "config": {"lang": ["en"], "separator": " ", "pipeline": [], "fields": {}},
    "docs": [],
}


class SiteRequestHandler(SimpleHTTPRequestHandler):
    """Serves an empty search index, because every page load would index the real one again."""

    def do_GET(self):
        if not self.path.endswith("/search_index.json"):
            super().do_GET()
            return
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(EMPTY_SEARCH_INDEX).encode())

    def end_headers(self):
        self.send_header("Cache-Control", "max-age=3600")
        self.send_header("Content-Security-Policy", CONTENT_SECURITY_POLICY)
        super().end_headers()

    def log_message(self, *arguments):
        pass


class SiteServer(ThreadingHTTPServer):
    request_queue_size = 128


@pytest.fixture(scope="session")
def site_directory():
    return get_built_site()


@pytest.fixture(scope="module")
def site_url(site_directory):
    """The URL of the site's root, which has a path prefix, as on GitHub Pages."""
    handler = functools.partial(SiteRequestHandler, directory=site_directory.parent)
    with SiteServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/{site_directory.name}/"
        server.shutdown()


@pytest.fixture(scope="module")
def create_context(site_url):
    """A function that returns a context of this module's browser, with `site_url` as its base."""
    from playwright.sync_api import expect

    from tools.harness.browser import launch_chromium

    def create(**options):
        context = browser.new_context(base_url=site_url, reduced_motion="reduce", **options)
        context.set_default_timeout(BROWSER_TIMEOUT_MS)
        return context

    expect.set_options(timeout=BROWSER_TIMEOUT_MS)
    with launch_chromium() as browser:
        yield create
    expect.set_options(timeout=None)

"""Crawl every page under a URL, with one fetch-then-parse chain per page."""

import argparse
import sys
from collections import deque
from urllib.parse import urldefrag, urljoin

from celery import chain
from crawler import fetch, parse

RESULT_TIMEOUT_SECONDS = 120


def crawl_site(root_url):
    """Yield each page's URL, with what `parse` returned or the error that stopped it."""
    seen_urls, pending_results = set(), deque()

    def send_chain(url):
        seen_urls.add(url)
        pending_results.append((url, chain(fetch.s(url), parse.s()).delay()))

    send_chain(root_url)
    while pending_results:
        url, result = pending_results.popleft()
        page = result.get(timeout=RESULT_TIMEOUT_SECONDS, propagate=False)
        yield url, page
        for link in page["links"] if result.successful() else []:
            link_url = urldefrag(urljoin(url, link)).url
            if (
                link_url.startswith(root_url)
                and link_url.endswith(("/", ".html"))
                and link_url not in seen_urls
            ):
                send_chain(link_url)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", help="such as http://site:8000/")
    parsed_count = failed_count = 0
    for url, page in crawl_site(parser.parse_args().root.rstrip("/") + "/"):
        if isinstance(page, Exception):
            failed_count += 1
            print(f"FAILED  {url}  {page!r}")
        else:
            parsed_count += 1
            print(f"ok      {url}  {page['title']}")
    print(f"Parsed {parsed_count} pages; {failed_count} failed.")
    return 1 if failed_count else 0


if __name__ == "__main__":
    sys.exit(main())

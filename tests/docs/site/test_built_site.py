"""Static checks of every file of the built site."""

import filecmp
import gzip
import json
import re
from urllib.parse import unquote, urljoin, urlsplit

import pytest
from bs4 import BeautifulSoup

import lab
from lab.cli.main import command_group
from tests.docs.site.api_page import read_api_entries
from tests.docs.site.constants import LESSON_NAMES
from tools.harness import ROOT

pytestmark = pytest.mark.slow
BINDER_URL = "https://mybinder.org/v2/gh/example/lab/trunk?urlpath=lab/tree/my-lab/"
MAX_COMPRESSED_BYTES = 80_000


@pytest.fixture(scope="module")
def pages(site_directory):
    """Each parsed page, by its path on the server."""
    return {
        f"/{path.relative_to(site_directory.parent)}": BeautifulSoup(
            path.read_text("utf-8"), "html.parser"
        )
        for path in site_directory.rglob("*.html")
    }


def get_urls(elements):
    return {
        element[attribute]
        for element in elements
        for attribute in ("href", "src", "srcset", "data-replay")
        if attribute in element.attrs
    }


def get_compressed_size(path):
    return len(gzip.compress(path.read_bytes()))


def test_no_link_or_anchor_is_broken(site_directory, pages):
    ids = {path: {element.get("id") for element in page.find_all()} for path, page in pages.items()}
    broken_links, link_count = [], 0
    for path, page in pages.items():
        for url in get_urls(page.find_all()):
            target = urlsplit(urljoin(path, url))
            if target.scheme:
                continue
            target_path = re.sub("/$", "/index.html", unquote(target.path))
            has_anchor = not target.fragment or unquote(target.fragment) in ids.get(target_path, ())
            link_count += 1
            if not (has_anchor and (site_directory.parent / target_path[1:]).is_file()):
                broken_links.append(f"{path}: {url}")
    assert broken_links == []
    assert link_count > 1000


def test_no_page_embeds_a_resource_from_another_host(pages):
    resource_urls = {
        url
        for page in pages.values()
        for url in get_urls(
            element
            for element in page.find_all()
            if element.name != "a" and element.get("rel") != ["canonical"]
        )
    }
    assert len(resource_urls) > 100
    assert [url for url in resource_urls if urlsplit(url).netloc] == []


def test_no_page_contains_a_directive_or_a_local_path(site_directory):
    local_path = rf"{re.escape(str(ROOT))}/(agent|lab|\.venv)/"
    pattern = re.compile(rf"<!-- (timeline|generated|essay):|{local_path}")
    paths = [
        path for suffix in ("html", "svg", "json") for path in site_directory.rglob(f"*.{suffix}")
    ]
    assert [path for path in paths if pattern.search(path.read_text("utf-8"))] == []


def test_no_page_exceeds_the_size_limit(site_directory):
    sizes = {path: get_compressed_size(path) for path in site_directory.rglob("*.html")}
    assert {path: size for path, size in sizes.items() if size > MAX_COMPRESSED_BYTES} == {}


@pytest.mark.parametrize("name", LESSON_NAMES)
def test_a_lesson_is_a_static_page_that_links_to_its_notebook(site_directory, pages, name):
    directory = site_directory / "lessons" / name
    article = pages[f"/lab/lessons/{name}/index.html"].article
    assert not article.select("script, [class*=jp-]")
    assert not re.search(r"In\s\[\d+\]:|See Lesson \d+ \(|lab\.predict\(", article.get_text())
    assert article.select(".lab-prediction")
    answers = article.select(".lab-answer")
    assert answers
    assert answers == article.select(".lab-reveal:not([open]) .lab-answer")
    assert len(answers) == len(article.select(".lab-prediction[data-question]"))
    assert article.select(".lab-timeline:not(details *)"), "Expected a figure without a click."
    assert article.select(".lab-replay-mount > .lab-timeline")
    assert article.select_one(f'a[href="{BINDER_URL}lessons/{name}.ipynb"]')
    download_path = directory / article.select_one("a[download]")["href"]
    assert filecmp.cmp(download_path, ROOT / "notebooks" / f"{name}.ipynb", shallow=False)
    image_paths = [directory / image["src"] for image in article.select("img[alt^=Timeline]")]
    assert image_paths
    total_size = sum(map(get_compressed_size, [directory / "index.html", *image_paths]))
    assert total_size <= MAX_COMPRESSED_BYTES


def test_task_cells_are_highlighted_and_findings_link_to_lessons(pages):
    article = pages[f"/lab/lessons/{LESSON_NAMES[0]}/index.html"].article
    cell = next(code for code in article.select(".highlight") if code.text.startswith("%%tasks"))
    assert cell.select_one(".k").text == "def"
    assert article.select_one('.lab-findings a[href="../07-yielding-on-purpose/"]')


def test_the_search_index_has_a_lessons_code_once_and_omits_its_answers(site_directory):
    entries = json.loads((site_directory / "search" / "search_index.json").read_bytes())["docs"]
    text = " ".join(entry["text"] for entry in entries if LESSON_NAMES[0] in entry["location"])
    assert text.count("def parse_and_announce") == 1
    assert "The run says" not in text


def test_the_home_page_links_to_binder_and_the_repository(pages):
    urls = get_urls(pages["/lab/index.html"].find_all("a"))
    assert {f"{BINDER_URL}welcome.ipynb", "https://github.com/example/lab"} <= urls


def test_the_api_page_shows_exactly_the_listed_objects_and_members(pages):
    article = pages["/lab/reference/api/index.html"].article
    expected_ids = {"tasks"}
    for path, members in read_api_entries().items():
        expected_ids |= {path, *(f"{path}.{member}" for member in members)}
    assert {heading["id"] for heading in article.select("h3, h4")} == expected_ids
    assert {heading.text.strip("¶ \n") for heading in article.select("h3")} >= {*lab.__all__}


def test_the_command_page_has_an_anchor_and_the_options_of_each_subcommand(pages):
    article = pages["/lab/reference/command/index.html"].article
    assert {heading["id"] for heading in article.select("h3")} == set(command_group.commands)
    assert "celery-lab run [OPTIONS] TARGET..." in article.text
    assert "--backend-latency MS" in article.text

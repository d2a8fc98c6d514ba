"""The URLs that depend on the repository's name, which `LAB_REPOSITORY` sets."""

import os
import re
from urllib.parse import quote

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.exceptions import PluginError


def get_repository_name() -> str | None:
    """Return `owner/name` on GitHub, or None if `LAB_REPOSITORY` is unset or empty."""
    value = os.environ.get("LAB_REPOSITORY")
    if value and not re.fullmatch(r"[\w-]+/[\w.-]+", value, re.ASCII):
        raise PluginError(f"LAB_REPOSITORY must be owner/name on GitHub, not {value!r}.")
    return value or None


def configure_urls(config: MkDocsConfig) -> None:
    if repository := get_repository_name():
        owner, project = repository.split("/")
        host = f"{owner.lower()}.github.io"
        config.repo_url, config.repo_name = f"https://github.com/{repository}", repository
        # The 404 page loads its styles by this path. Every other link is relative.
        config.site_url = f"https://{host}/" + ("" if project == host else f"{project}/")


def get_binder_url(notebook_path: str) -> str | None:
    """Return the Binder URL of `notebook_path`, which is relative to the learner's directory."""
    if not (repository := get_repository_name()):
        return None
    ref = quote(os.environ.get("LAB_REF") or "main", safe="")
    return f"https://mybinder.org/v2/gh/{repository}/{ref}?urlpath=lab/tree/my-lab/{notebook_path}"


def render_binder_link() -> str:
    """Return Markdown that opens the welcome notebook on Binder, or "" with no repository."""
    url = get_binder_url("welcome.ipynb")
    return f"[Launch on Binder]({url}), with nothing to install." if url else ""

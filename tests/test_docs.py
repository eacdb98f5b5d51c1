"""The manual names only things that exist, and names every command and public function."""

import pkgutil
import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

import upright
from upright.cli import COMMANDS

TOP = Path(__file__).parents[1]
PAGES = [TOP / "README.md", *sorted((TOP / "docs").glob("*.md"))]
SOURCE_FOLDERS = [path.parent.name for path in TOP.glob("*/__init__.py")]
FOLDERS = [*SOURCE_FOLDERS, "benchmarks", "docs", "examples", "tests", ".ci"]
SOURCE_SUFFIXES = (".py", ".pyi", ".c", ".h", ".cpp", ".js", ".css", ".md")
NOT_OURS = {"policy.c", "policy.h", "swing.c", "math.h", "stdbool.h", "string.h"}  # written for users, or C's own

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def tokens(page):
    """The page's blocks, each followed by the text, links and code inside it."""
    blocks = MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))
    return [token for block in blocks for token in (block, *(block.children or ()))]


def anchors(page):
    """As GitHub makes them from headings: in lower case, without punctuation, and with hyphens for spaces."""
    found = tokens(page)
    headings = [found[index + 1] for index, token in enumerate(found) if token.type == "heading_open"]
    texts = ["".join(child.content for child in heading.children) for heading in headings]
    return {re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in texts}


def code(page):
    return "\n".join(token.content for token in tokens(page) if token.type in ("code_inline", "fence"))


def link_works(page, link):
    url = urlsplit(link)
    target = page.parent / unquote(url.path) if url.path else page
    return target.exists() and (not url.fragment or unquote(url.fragment) in anchors(target))


def can_be_imported(name):
    try:
        pkgutil.resolve_name(name)
    except AttributeError, ImportError:
        return False
    return True


@each_page
def test_links_lead_to_a_file_and_a_heading(page):
    links = [token.attrs.get("href") or token.attrs.get("src") for token in tokens(page)]
    local_links = [link for link in links if link and not urlsplit(link).scheme]
    assert [link for link in local_links if not link_works(page, link)] == []


@each_page
def test_source_paths_exist(page):
    """A page may give only the end of a path, such as `rig/reward.py` in a table about `train/tasks/`."""
    paths = [*TOP.iterdir(), *(path for folder in FOLDERS for path in (TOP / folder).rglob("*"))]
    existing = [path.as_posix() for path in paths]
    words = re.findall(r"[\w./-]+", code(page))
    folders = tuple(f"{folder}/" for folder in FOLDERS)
    named = {word.rstrip("/") for word in words if word.endswith(SOURCE_SUFFIXES) or word.startswith(folders)}
    named -= NOT_OURS
    assert sorted(name for name in named if not any(path.endswith(f"/{name}") for path in existing)) == []


@each_page
def test_dotted_names_can_be_imported(page):
    names = set(re.findall(r"(?<![\w./-])(?:upright|benchmarks)(?:\.\w+)+", code(page)))
    file_names = {name for name in names if name.endswith((".ino", ".service"))}
    assert sorted(name for name in names - file_names if not can_be_imported(name)) == []


def test_every_command_and_public_name_is_documented():
    commands, api = ((TOP / "docs" / name).read_text(encoding="utf-8") for name in ("commands.md", "python.md"))
    assert [name for name in COMMANDS if f"`upright {name}" not in commands] == []
    assert [name for name in upright.__all__ if f"`{name}" not in api or not getattr(upright, name)] == []

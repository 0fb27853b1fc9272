"""Every Python block in the manual runs, and every link leads somewhere."""

import re
import socket
from collections import Counter
from functools import cache

import httpx
import pytest

from tests.support import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
BLOCK = re.compile(r"^```python\n(.*?)^```", re.S | re.M)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@pytest.fixture
def offline(monkeypatch):
    """Whoever a sample calls, the answer is the recorded one."""
    answer = (ROOT / "docs/examples/answer.sse").read_bytes()
    monkeypatch.setattr(
        httpx.HTTPTransport, "handle_request", lambda *_: httpx.Response(200, content=answer)
    )
    # A sample that sends by another library must fail, and not reach a provider.
    look_up = socket.getaddrinfo

    def only_loopback(host, *args, **kwargs):
        assert host in ("127.0.0.1", "localhost"), f"a sample called {host}"
        return look_up(host, *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
    monkeypatch.setenv("GROQ_API_KEY", "not-a-real-key")
    monkeypatch.chdir(ROOT)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))],
    ids=lambda page: page.name,
)
def test_the_samples_run(page, offline):
    namespace = {"__name__": "sample"}
    for block in BLOCK.findall(page.read_text("utf-8")):
        exec(compile(block, f"<{page.name}>", "exec"), namespace)


@cache
def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    counts = Counter(re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles)
    repeats = {f"{anchor}-{n}" for anchor, count in counts.items() for n in range(1, count)}
    return {*counts, *repeats}


@each_page
def test_the_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.S)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    rows = re.findall(r"^\|.*", (ROOT / "README.md").read_text("utf-8"), re.M)
    listed = set(re.findall(r"\(docs/([\w-]+\.md)\)", "".join(rows)))
    assert listed == {page.name for page in ROOT.glob("docs/*.md")}


def test_the_files_that_the_architecture_names_exist():
    page = (ROOT / "docs/architecture.md").read_text("utf-8")
    homes = ROOT, ROOT / "core/lmwire", ROOT / "adapters/lmwire_adapters"
    paths = [path for path in re.findall(r"`([\w/]+/(?:\w+\.py)?)`", page) if "X" not in path]
    assert paths
    assert [path for path in paths if not any((home / path).exists() for home in homes)] == []

"""The manual's links and paths lead somewhere."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "service/linucb"
PAGES = [*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md")]


def prose_of(page):
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)


def anchors_of(page):
    headings = re.findall(r"^#+ (.+)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links_of(page):
    """The file and the anchor of each relative link."""
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose_of(page)):
        path, _, anchor = link.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def test_every_link_and_anchor_resolves():
    links = [(page.name, target, anchor) for page in PAGES for target, anchor in links_of(page)]
    assert any(anchor for _, _, anchor in links)
    assert [link for link in links if not link[1].exists() or (link[2] and link[2] not in anchors_of(link[1]))] == []


def test_the_map_lists_every_page():
    index = ROOT / "docs/README.md"
    assert set(index.parent.rglob("*.md")) - {target for target, _ in links_of(index)} == {index}


def test_every_cited_path_exists():
    folders = {folder.name for base in (ROOT, PACKAGE) for folder in base.iterdir() if folder.is_dir()} - {".venv"}
    text = re.sub(r"kubectl .*", "", "".join(page.read_text("utf-8") for page in PAGES))  # its `deploy/` is no folder
    words = re.findall(r"[\w./-]*[\w/]", text)
    cited = {word for word in words if word.endswith(".py") or ("/" in word and word.split("/")[0] in folders)}
    assert "replica/main.py" in cited
    assert {
        path for path in cited if not any((base / path).exists() for base in (ROOT, PACKAGE, ROOT / "docs"))
    } == set()

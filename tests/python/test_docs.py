"""The manual: its commands and snippets run, and its links lead somewhere.

The `sh` and `python` blocks of a page run in order, in one folder of stand-ins from `doc_files`. A
block whose first line is a comment that starts with `# Needs`, such as `# Needs a board.`, is only
parsed. Rust blocks are left to the crate's tests.
"""

import ast
import json
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from urllib.parse import unquote

import pytest
import yaml
from markdown_it import MarkdownIt

import doc_files
import qairn
from boards import script

ROOT = Path(__file__).parents[2]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
BASH = shutil.which("bash")
WRONG_CALL = 2


def tokens(page, kind):
    parsed = MarkdownIt().enable("table").parse(page.read_text())
    everything = (token for block in parsed for token in [block, *(block.children or [])])
    return [token for token in everything if token.type == kind]


@pytest.fixture
def user(here, tmp_path_factory, monkeypatch):
    """An empty home, and a PATH with which no snippet can install anything or reach a device."""
    tools, python = tmp_path_factory.mktemp("bin"), shlex.quote(sys.executable)
    script(tools / "python", f'exec {python} "$@"')
    script(tools / "qairn", f'exec {python} -m qairn "$@"')
    for name in ("mkdir", "sh"):
        (tools / name).symlink_to(shutil.which(name))
    monkeypatch.setenv("PATH", str(tools))
    monkeypatch.setenv("HOME", str(here))
    monkeypatch.setenv("PYTHONPATH", str(Path(qairn.__file__).parents[1]))


def bash(text, *options):
    return subprocess.run([BASH, *options, "-c", text], capture_output=True, text=True)


def run_shell(text):
    done = bash(text, "-euo", "pipefail")
    assert done.returncode == 0, f"{text}\n{done.stdout}{done.stderr}"


def parse_shell(text):
    assert bash(text, "-n").returncode == 0, text
    for line in text.replace("\\\n", "").splitlines():
        words = shlex.split(line, comments=True)
        for word in words:
            if re.match(r"(bench|crates|examples|fuzz|scripts|tests)/", word):
                assert (ROOT / word).exists(), line
        if words[:1] == ["qairn"]:
            # It may fail for want of a file or of ssh, but not for its arguments.
            with tempfile.TemporaryDirectory() as empty:
                done = bash(f"cd {shlex.quote(empty)} && {shlex.join(words)}")
            assert done.returncode != WRONG_CALL, f"{line}\n{done.stderr}"


def parse_python(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Attribute) and ast.unparse(node.value) == "qairn":
            assert hasattr(qairn, node.attr), source


@each_page
def test_the_blocks_of_a_page_run(page, user):
    blocks = tokens(page, "fence")
    given = doc_files.lay_out(page.name, "".join(block.content for block in blocks))
    names = {}
    for block in blocks:
        text, language = block.content, block.info.partition(",")[0]
        match language, text.startswith("# Needs "):
            case "sh", False:
                run_shell(text)
            case "sh", True:
                parse_shell(text)
            case "python", False:
                names |= given()
                exec(compile("\n" * (block.map[0] + 1) + text, page, "exec"), names)
            case "python", True:
                parse_python(text)
            case "console", _:
                parse_shell("\n".join(re.findall(r"^\$ (.*)", text, re.MULTILINE)))
            case "json", _:
                json.loads(text)
            case "yaml", _:
                yaml.safe_load(text)
            case "rust", _:
                sources = ROOT.glob("crates/qairn/**/*.rs")
                assert any(f'/{page.name}")' in path.read_text() for path in sources), page
            case _:
                assert language in ("", "text", "toml"), f"nothing checks a block of {language}"


def anchors(page):
    """As GitHub spells them."""
    parsed = MarkdownIt().parse(page.read_text())
    headings = [parsed[at + 1] for at, token in enumerate(parsed) if token.type == "heading_open"]
    titles = ["".join(part.content for part in heading.children) for heading in headings]
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def targets(page):
    """The file and the anchor of each link and image that stays in the repository."""
    links = [token.attrs["href"] for token in tokens(page, "link_open")]
    links += [token.attrs["src"] for token in tokens(page, "image")]
    parts = [unquote(link).partition("#") for link in links if "://" not in link]
    return [((page.parent / (path or page.name)).resolve(), anchor) for path, _, anchor in parts]


@each_page
def test_links_lead_somewhere(page):
    for path, anchor in targets(page):
        assert path.exists(), path
        assert not anchor or anchor in anchors(path), f"{path.name}#{anchor}"


def test_the_readme_lists_every_page():
    readme = ROOT / "README.md"
    assert set(PAGES) - {path for path, _ in targets(readme)} == {readme}


def test_every_option_of_the_command_is_in_the_manual(cli):
    manual = "".join(page.read_text() for page in PAGES)
    options = set(re.findall(r"--[a-z][\w-]+", cli("completions", "bash").stdout))
    assert "--input-shape" in options
    assert options - set(re.findall(r"--[a-z][\w-]+", manual)) == set()

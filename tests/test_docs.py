"""The manual's commands run, and its links and flags exist."""

import re
import shlex
from pathlib import Path

import pytest

from pinsmith.cli.main import COMMANDS
from pinsmith.knowledge import profiles
from pinsmith.session import tool_settings
from tests.support.images import pinsmith, run

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def block(page, language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)[1]


@pytest.mark.parametrize("line", block("commands.md", "sh").splitlines())
def test_a_documented_command_runs(line):
    result = pinsmith(*shlex.split(line, comments=True)[1:], cwd=ROOT)
    assert result.code == int("exits 1" in line) and result.out, result.err


@pytest.mark.parametrize("page", [ROOT / "README.md", ROOT / "docs" / "reproducing.md"], ids=lambda p: p.name)
def test_the_commands_of_a_page_run_in_order(page, image, index, write, home_of_pinsmith, tmp_path):
    """With a profile of one tiny package in place of the shipped ones."""
    image.add("app", "1"), index.add("app", "1"), index.add("app", "2")
    write("tiny.toml", 'format = 1\n[packages.app]\nversions = ">=2"\n')
    write("train.py", "import app; assert app.__version__ == '2'"), write("old-freeze.txt", "app==1")
    write("tutorial.py", "from app import __version__"), write("quick_test.py", "import app")
    write("requirements.txt", "app")
    for path in ("node.json", "probes/gpu1.json", "probes/gpu2.json"):
        image.pinsmith("probe", "--output", path)
    (tmp_path / ".venv").symlink_to(image.root)
    blocks = "".join(re.findall(r"```(?:ba)?sh\n(.*?)```", page.read_text(), re.DOTALL))
    lines = [line for line in blocks.splitlines() if line.startswith("pinsmith ")]
    lines += re.findall(r"\| `(pinsmith [^`]*)` \|", page.read_text())
    assert len(lines) >= 5
    for line in lines:
        result = run("bash", "-c", re.sub(r"unsloth\S*", "tiny.toml", line), env=home_of_pinsmith)
        assert result.code == int("old-freeze.txt" in line), f"{line}\n{result.err}"


def test_every_flag_in_a_documented_command_exists():
    helps = {command: pinsmith(command, "--help").out for command in COMMANDS}
    for page in PAGES:
        for command, rest in re.findall(
            r"(?:^|[`( ])pinsmith (\w+)([^`\n#|]*)", page.read_text(), re.MULTILINE
        ):
            for flag in re.findall(r" (--[a-z-]+)", rest.partition(" -- ")[0]) if command in COMMANDS else ():
                assert re.search(rf"{flag}\b", helps[command]), f"{page.name}: pinsmith {command} {flag}"


def anchors(page):
    """The names that GitHub gives to the headings of a page."""
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (path or page.name)
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_every_flag_is_in_the_manual():
    manual = "".join(page.read_text() for page in PAGES)
    helps = "".join(pinsmith(command, "--help").out for command in COMMANDS)
    assert set(re.findall(r" (--[a-z-]+)[ ,\n]", helps)) - set(re.findall(r"--[a-z-]+", manual)) == set()


def test_code_and_tables_point_at_pages_that_exist():
    for pattern in ("pinsmith/**/*.py", "tools/**/*.py", "tools/**/*.toml", "profiles/**/*.toml"):
        for path in ROOT.glob(pattern):
            for page in re.findall(r"(?<![\w/-])docs/[\w-]+\.md", path.read_text()):
                assert (ROOT / page).exists(), f"{path}: {page}"


def test_the_source_that_the_architecture_names_exists():
    lines = (ROOT / "docs" / "architecture.md").read_text().splitlines()
    folders = set()
    for line in lines:
        starts = [ROOT, ROOT / "pinsmith"]
        if row := re.match(r"\| `(\w+)/`", line):  # its files are named from its folder
            folders.add(row[1])
            starts.append(ROOT / "pinsmith" / row[1])
        for path, name in re.findall(r"`([\w/]+(?:/|\.py|\.toml))(?::(\w+))?`", line):
            if path == "pylock.toml":
                continue
            start = starts[-1:] if row and not path.endswith("/") else starts
            found = [folder / path for folder in start if (folder / path).exists()]
            assert found, path
            assert not name or re.search(rf"def {name}\(|\n{name}\b", found[0].read_text()), f"{path}:{name}"
    assert folders == {path.parent.name for path in ROOT.glob("pinsmith/*/__init__.py")}


def test_the_documented_profile_and_settings_load(write, tmp_path):
    assert profiles.load(str(write("mine.toml", block("profiles.md", "toml")))).env["WANDB_MODE"] == "offline"
    write("pyproject.toml", block("repair.md", "toml"))
    assert tool_settings.find(str(tmp_path)).choices.overrides == ("trl==0.23.1",)

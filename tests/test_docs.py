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
    for path in ("node.json", "probes/gpu1.json", "probes/gpu2.json"):
        image.pinsmith("probe", "--output", path)
    (tmp_path / ".venv").symlink_to(image.root)
    blocks = "".join(re.findall(r"```(?:ba)?sh\n(.*?)```", page.read_text(), re.DOTALL))
    lines = [line for line in blocks.splitlines() if line.startswith("pinsmith ")]
    assert len(lines) >= 3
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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_documented_profile_and_settings_load(write, tmp_path):
    assert profiles.load(str(write("mine.toml", block("profiles.md", "toml")))).env["WANDB_MODE"] == "offline"
    write("pyproject.toml", block("repairing.md", "toml"))
    assert tool_settings.find(str(tmp_path)).choices.overrides == ("trl==0.23.1",)

"""The manual's commands run, and its links and flags exist."""

import re
import shlex
from pathlib import Path

import pytest

from pinsmith.cli.main import COMMANDS
from pinsmith.knowledge import profiles
from pinsmith.project import settings
from tests.support.images import pinsmith

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def block(page, language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)[1]


@pytest.mark.parametrize("line", block("commands.md", "sh").splitlines())
def test_a_documented_command_runs(line):
    result = pinsmith(*shlex.split(line, comments=True)[1:], cwd=ROOT)
    assert result.code == int("exits 1" in line) and result.out, result.err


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
    assert settings.find(str(tmp_path)).choices.overrides == ("trl==0.23.1",)

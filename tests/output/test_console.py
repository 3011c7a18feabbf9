import re
import threading
from pathlib import Path

import pytest

from pinsmith import __version__
from pinsmith.base import progress
from pinsmith.output import console
from tests.support.images import pinsmith
from tests.support.terminal import at_terminal

BROKEN = Path(__file__).parents[2] / "examples" / "space-l4-broken.json"
PLAIN = {"NO_COLOR": "1"}


@pytest.fixture
def broken(tmp_path):
    (tmp_path / "image.json").write_bytes(BROKEN.read_bytes())
    return ("--from", "image.json", "--profile", "unsloth-l4")


def test_colour_is_for_terminals_that_have_not_declined_it(broken):
    coloured = at_terminal("check", *broken)
    assert "\x1b[1;31merror" in coloured
    assert at_terminal("check", *broken, env=PLAIN) == re.sub(r"\x1b\[[\d;]*m", "", coloured)
    assert "\x1b" not in pinsmith("check", *broken).out


def test_no_color_leaves_the_spinner_uncoloured_too(image, index):
    index.add("app", "1")
    shown = at_terminal("plan", "--python", image.python, "app", env=PLAIN)
    assert "Planning" in shown and not re.search(r"\x1b\[[\d;]*[39]\dm", shown)


@pytest.mark.parametrize("command", ["probe", "check"])
def test_a_report_fits_80_columns(command, broken):
    assert max(map(len, at_terminal(command, *broken, env=PLAIN).splitlines())) <= 80


def test_a_command_is_never_broken_across_lines(broken):
    flags = ("--gpu", "L4", "--driver", "555.42.06", "--omit", "diffusers", "--omit", "wheel")
    commands = re.findall(r"pinsmith plan .*", pinsmith("check", *broken, *flags).out)
    assert len(commands) == 2 and len(commands[0]) > 80
    assert re.findall(r"pinsmith plan .*", at_terminal("check", *broken, *flags, env=PLAIN)) == commands


def test_a_command_in_a_hint_stays_on_the_line_of_its_label():
    path = "a/long/path/" * 8
    shown = at_terminal("check", "--profle", path, env=PLAIN)
    assert f"hint:  Did you mean: pinsmith check --profile {path}" in shown.splitlines()


def test_long_work_keeps_saying_so_in_a_log(monkeypatch):
    said, twice = [], threading.Event()
    monkeypatch.setattr(console, "PULSE", 0.01)
    monkeypatch.setattr(console, "tell", lambda text: (said.append(text), len(said) > 2 and twice.set()))
    threads = threading.active_count()
    with console.working("Fetching"):
        assert twice.wait(60)
    assert said[0] == "Fetching..." and re.fullmatch(r"Fetching\.\.\. \(\d+ s\)", said[2])
    assert threading.active_count() <= threads


def test_quiet_leaves_only_the_result(image, index):
    index.add("app", "1")
    result = image.pinsmith("install", "--quiet", "app")
    assert (result.err, len(result.out.splitlines())) == ("", 1) and "1 change applied" in result.out


def test_markdown_has_what_a_bug_report_needs(broken):
    summary, _, details = pinsmith("probe", "--markdown", *broken).out.partition("<details>")
    assert summary.startswith(f"```text\npinsmith    {__version__}\n") and summary.endswith("```\n\n")
    for fact in ("Python 3.11", "built for CUDA 12.8", "[torchvision-torch-pair]", "Found 15 errors"):
        assert fact in summary
    assert "\ntrl==1.2.0\n" in details and details.endswith("```\n\n</details>\n")


def test_text_in_the_image_cannot_close_the_code_block_of_markdown(image):
    text = image.pinsmith("probe", "--markdown", env={"LD_LIBRARY_PATH": "/a\n````\n@everyone"}).out
    assert text.startswith("`````text\n") and text.index("@everyone") < text.index("\n`````\n")


def test_a_slow_step_without_a_stage_is_named_at_a_terminal(monkeypatch):
    told = threading.Event()
    monkeypatch.setattr(console, "is_terminal", lambda _: True)
    monkeypatch.setattr(console, "_PATIENCE", 0.001)
    monkeypatch.setattr(console, "tell", lambda text: text.startswith("Deleting... (") and told.set())
    monkeypatch.setattr(progress, "_wait_displays", [console.waiting])
    with progress.may_be_slow("Deleting"):
        assert told.wait(60)

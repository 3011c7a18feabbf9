import shlex

import pytest

from pinsmith.cli import plan
from pinsmith.cli.main import COMMANDS
from pinsmith.commands import export
from tests.support.images import pinsmith


@pytest.mark.parametrize("command", COMMANDS)
def test_every_commands_help_has_an_example(command):
    result = pinsmith(command, "--help")
    assert result.code == 0 and f"pinsmith {command}" in result.out.partition("examples:")[2]
    assert max(map(len, result.out.splitlines())) <= 80


def test_help_takes_a_command():
    assert pinsmith("help", "undo").out == pinsmith("undo", "--help").out


@pytest.mark.parametrize(
    ("words", "cause", "next_step"),
    [
        (["check", "--profile", "unsloth-l44"], "no profile named 'unsloth-l44'", "Did you mean unsloth-l4?"),
        (["check", "--profile", "gone.toml"], "cannot read gone.toml", "path"),
        (["check", "--python", "/no/python"], "no Python interpreter at /no/python", "--python"),
        (["check", "--python", "/bin/true"], "not a working Python", "--python"),
        (["check", "--gpu", "H1000"], "unknown GPU", "H100"),
        (["check", "--driver", "12.5"], "not a driver version", "CUDA Version"),
        (["check", "--frobnicate"], "unrecognized arguments", "--help"),
        (["chek"], "unknown command", "Did you mean check?"),
        (["plan", "trl=>1"], "'trl=>1' is not a requirement", "Write it like"),
        (["plan", "requirements.txt"], "is a file, not a package", "-r requirements.txt"),
        (["plan", "--omit", "trl<1"], "takes a name", "--omit trl"),
        (["plan", "--as-of", "April"], "not a date", "2026-04-25"),
        (["plan", "--from", "empty", "trl"], "which Python", "--python-version"),
        (["install", "--python-version", "3.1"], "but the image has", "--venv"),
    ],
)
def test_a_mistake_gets_its_cause_and_the_next_step(words, cause, next_step, image):
    result = pinsmith(*words, "--json", *(["--python", image.python] if words[0] == "install" else []))
    assert result.code == 2
    assert cause in result.json["error"]["message"] and next_step in result.json["error"]["hint"]
    assert cause in result.err and len(result.err.splitlines()) <= 3


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("plan unsloth-l4", "plan --profile unsloth-l4"),
        ("check --gpu L4 trl", "check --gpu L4 --profile trl"),
        ("probe auto", "probe --profile auto"),
        ("profiles cpu", "profiles show cpu"),
        ("--profile cpu check", "check --profile cpu"),
        ("check --profle=cpu", "check --profile=cpu"),
        ("run --instal -- sh --stric", "run --install -- sh --stric"),
        ("fix sh -c 'exit 1'", "fix -- sh -c 'exit 1'"),
        ("run --omit sh --install sh train.sh", "run --omit sh --install -- sh train.sh"),
        ("run sh train.sh --lr 1", "run -- sh train.sh --lr 1"),
    ],
)
def test_a_slip_gets_the_line_that_was_meant(typed, meant):
    result = pinsmith(*shlex.split(typed))
    assert result.code != 0 and result.err.endswith(f"hint:  Did you mean: pinsmith {meant}\n")


def test_a_package_that_has_a_profiles_name_is_no_slip(image, index):
    result = image.pinsmith("plan", "trl")
    assert result.code == 1 and "Check the name and version of trl" in result.err


def test_no_network_is_a_failed_operation_with_a_short_message(image, index):
    index.stop()
    result = image.pinsmith("install", "--quiet", "app")
    assert result.code == 3
    assert "Connection refused" in result.err and "Check the network" in result.err
    assert len(result.err.splitlines()) == 2


def test_corrupt_metadata_is_a_finding_with_a_fix(image):
    (image.add("trl", "1").site / "trl-1.dist-info" / "METADATA").write_bytes(b"\x00\xff garbage")
    result = image.pinsmith("check")
    assert (result.code, result.err) == (1, "")
    assert "trl is corrupt" in result.out and "fix: reinstall trl" in result.out
    assert image.pinsmith("probe").code == 0


def test_strict_makes_warnings_fail_and_quiet_hides_notes(image):
    image.add("tool", "1", ["gone"]).add("unsloth", "2026.4.8", ["xformers"])
    assert (
        image.pinsmith("check", "--no-rules").code,
        image.pinsmith("check", "--no-rules", "--strict").code,
    ) == (0, 1)
    assert "xformers" in image.pinsmith("check").out
    assert "xformers" not in image.pinsmith("check", "--quiet").out


def test_text_from_metadata_cannot_drive_the_terminal(image):
    image.add("trl", "1", ["\x1b[2Jgone"])
    for flags in (["check"], ["probe", "--markdown"]):
        assert "\x1b" not in image.pinsmith(*flags).out


def test_dry_run_shows_the_plan_and_changes_nothing(image, index):
    index.add("app", "1")
    before = image.tree()
    result = image.pinsmith("install", "--dry-run", "app")
    assert (result.code, image.tree()) == (0, before)
    assert "+ app 1" in result.out and not (image.site / ".pinsmith").exists()


def test_plan_offers_every_export():
    (flag,) = [flag for flag in plan.SYNTAX.flags if flag.name == "--format"]
    assert flag.choices == ("table", "json", *export.FORMATS)

"""What pinsmith tells a user to type works as it stands, on the image that they named."""

import re
import shlex
import sys

import pytest

from pinsmith.output import suggestions
from tests.support.images import Image, pinsmith, run

RULE = """format = 1
[[rule]]
id = "own"
when = ["peft==1"]
severity = "{}"
breaks = "It breaks."
fixes = [["peft>1"]]
"""


def typed(result):
    """Run the command on the report's last line."""
    program, *words = shlex.split((result.out or result.err).splitlines()[-1])
    assert program == "pinsmith"
    return pinsmith(*words)


@pytest.mark.parametrize("command", suggestions.TAKES)
def test_a_command_is_given_only_flags_that_it_has(command):
    text = pinsmith(command, "--help").out.partition("examples:")[0]
    flags = [flag or "REQ" for flag in suggestions.TAKES[command]]
    assert [flag for flag in flags if not re.search(rf"^  (-\w, )?{flag}[ ,\n]", text, re.MULTILINE)] == []


def test_the_repair_keeps_the_interpreter_the_rules_and_the_constraints(tmp_path, index, write):
    image = Image(tmp_path / "it's $(an) image, too").add("peft", "1")
    index.add("peft", "2"), index.add("peft", "3")
    flags = ("--no-rules", "--rules", write("own.toml", RULE.format("error")), "-c", write("c.txt", "peft<3"))
    failed = image.pinsmith("check", *flags)
    assert failed.code == 1 and "fix: install 'peft>1'" in failed.out
    assert typed(failed).code == 0
    assert image.versions() == {"peft": "2"}


def test_the_repair_after_run_keeps_its_requirements(image, index):
    index.add("app", "1"), index.add("app", "2")
    assert typed(image.pinsmith("run", "app<2", "--", "true")).code == 0
    assert image.versions() == {"app": "1"}


def test_warnings_lead_to_a_plan_or_with_strict_to_an_install(image, index, write):
    image.add("peft", "1"), index.add("peft", "2")
    flags = ("--no-rules", "--rules", write("own.toml", RULE.format("warning")))
    assert "~ peft 1 -> 2" in typed(image.pinsmith("check", *flags)).out
    assert image.versions() == {"peft": "1"}
    assert typed(image.pinsmith("check", "--strict", *flags)).code == 0
    assert image.versions() == {"peft": "2"}


def test_a_saved_image_leads_to_a_plan(index, write):
    index.add("peft", "2")
    flags = ("--no-rules", "--rules", write("own.toml", RULE.format("error")), "--python-version", "3.12")
    for command in ("probe", "check"):
        assert "~ peft 1 -> 2" in typed(pinsmith(command, "--from", write("list", "peft==1"), *flags)).out


def test_the_line_for_the_variables_sets_those_of_the_named_profile(image, write):
    profile = write("my profile.toml", 'format = 1\n[env]\nMODE = "on"\n')
    (finding,) = image.pinsmith("check", "--json", "--profile", profile).json["findings"]
    alias = f'pinsmith() {{ {shlex.quote(sys.executable)} -m pinsmith "$@"; }}'
    assert run("sh", "-c", f'{alias}; {finding["fix"]}; echo "$MODE"').out == "on\n"


@pytest.mark.parametrize("setting", ['gpu = "L4"', 'python = ">=3.99"'])
def test_no_install_is_offered_for_what_none_can_mend(setting, image, write):
    result = image.pinsmith("check", "--profile", write("p.toml", f"format = 1\n{setting}\n"))
    assert result.code == 1 and "To repair it" not in result.out


def test_an_image_without_a_stack_is_pointed_to_a_profile(image):
    assert "--profile unsloth-t4" in image.pinsmith("probe", "--gpu", "T4").out.splitlines()[-1]
    assert "--profile auto" in image.pinsmith("check").out.splitlines()[-1]
    assert "--profile auto" in image.pinsmith("install").out
    assert "--profile" not in image.add("trl", "1").pinsmith("check", "--no-rules").out
    assert "auto would choose unsloth-t4" in image.pinsmith("probe", "--gpu", "T4").out


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Run `pinsmith undo` first.", "Run `pinsmith undo --python /v` first."),
        ("pinsmith undo, or the same install again", "pinsmith undo --python /v, or the same install again"),
        ("pinsmith install -r a.txt", "pinsmith install --python /v --profile p -r a.txt"),
        ("pinsmith install --profile q, which", "pinsmith install --python /v -r a.txt --profile q, which"),
        ("pinsmith fix -- x --python y", "pinsmith fix --python /v --profile p -- x --python y"),
        ("which pinsmith checks; see /opt/pinsmith run", "which pinsmith checks; see /opt/pinsmith run"),
    ],
)
def test_flags_go_where_they_belong_and_only_once(text, expected, monkeypatch):
    monkeypatch.setattr(suggestions, "given", (("--python", "/v"), ("--profile", "p"), ("-r", "a.txt")))
    assert suggestions.completed(text) == suggestions.completed(expected) == expected


def test_a_log_without_a_failure_leads_to_the_check(image, write):
    result = image.pinsmith("explain", write("log", "step 1\nstep 2\nstep 3\nstep 4\n"))
    assert result.code == 1 and f"no problems in {image.python}" in typed(result).out

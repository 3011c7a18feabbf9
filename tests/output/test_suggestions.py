"""What pinsmith tells a user to type works as it stands, on the image that they named."""

import shlex
import sys
from functools import partial

import pytest

from pinsmith.base.advice import Command, advice
from pinsmith.cli import commands, suggestions
from pinsmith.cli.flags import build_parser
from pinsmith.output import settings
from pinsmith.output.settings import ExactCommand, render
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


def carried(name, *words):
    syntax = commands.syntax_of(name)
    return suggestions.carried_flags(syntax, build_parser(name, "", syntax).parse_intermixed_args(words))


@pytest.mark.parametrize("name", commands.COMMANDS)
def test_a_command_is_given_only_flags_that_it_has(name):
    given = {}
    for other in commands.COMMANDS:
        given |= {flag.name: ("x",) * bool(flag.metavar) for flag in commands.syntax_of(other).flags}
    command = suggestions.with_flags(Command(name, ("image.json",) if name == "diff" else ()), given)
    parsed = carried(name, *command.arguments)
    assert parsed.items() <= given.items()
    assert ("--python" in parsed) == (name not in ("profiles", "preflight"))  # these look at no interpreter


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
def test_no_install_is_offered_for_what_none_can_fix(setting, image, write):
    result = image.pinsmith("check", "--profile", write("p.toml", f"format = 1\n{setting}\n"))
    assert result.code == 1 and "To repair it" not in result.out


def test_an_image_without_a_stack_is_pointed_to_a_profile(image):
    assert "--profile unsloth-t4" in image.pinsmith("probe", "--gpu", "T4").out.splitlines()[-1]
    assert "--profile auto" in image.pinsmith("check").out.splitlines()[-1]
    assert "--profile auto" in image.pinsmith("install").out
    assert "--profile" not in image.add("trl", "1").pinsmith("check", "--no-rules").out
    assert "auto would choose unsloth-t4" in image.pinsmith("probe", "--gpu", "T4").out


@pytest.mark.parametrize(
    ("prose", "expected"),
    [
        (advice("Run `", Command("undo"), "` first."), "Run `pinsmith undo --python /v` first."),
        (advice(Command("undo"), ", or install again"), "pinsmith undo --python /v, or install again"),
        (Command("install", ("-r", "a.txt")), "pinsmith install --profile p --python /v -r a.txt"),
        (Command("install", ("-r", "b")), "pinsmith install --profile p --python /v -r a.txt -r b"),
        (Command("install", ("--profile", "q")), "pinsmith install --python /v -r a.txt --profile q"),
        (
            Command("fix", program=("x", "--python", "y")),
            "pinsmith fix --profile p --python /v -r a.txt -- x --python y",
        ),
        (Command("profiles"), "pinsmith profiles"),
        (ExactCommand("undo"), "pinsmith undo"),
        ("text that names pinsmith undo", "text that names pinsmith undo"),
    ],
)
def test_flags_go_where_they_belong_and_only_once(prose, expected):
    given = {"--python": ("/v",), "--profile": ("p",), "--requirement": ("a.txt",)}
    before = settings.current()
    settings.use(settings.Settings(add_flags=partial(suggestions.with_flags, given=given)))
    try:
        assert render(prose) == expected
    finally:
        settings.use(before)


@pytest.mark.parametrize(
    ("line", "name", "expected"),
    [
        ("install --python /old --venv /new", "undo", "undo --python /new"),
        ("install --lock l --wheelhouse w --no-cache -y", "install", "install --lock l --wheelhouse w"),
        ("install --lock l --wheelhouse w", "lock", "lock"),
        ("lock --wheelhouse w app", "install", "install app"),
        ("check --from f --gpu L4", "probe", "probe --gpu L4"),
        ("check --from f --lock l", "install", "install --lock l"),
    ],
)
def test_a_flag_is_carried_only_where_it_means_the_same(line, name, expected):
    given = carried(*line.split())
    assert str(suggestions.with_flags(Command(name), given)) == f"pinsmith {expected}"


def test_a_log_without_a_failure_leads_to_the_check(image, write):
    result = image.pinsmith("explain", write("log", "step 1\nstep 2\nstep 3\nstep 4\n"))
    assert result.code == 1 and f"no problems in {image.python}" in typed(result).out

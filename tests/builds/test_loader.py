"""Every command of pinsmith reads a project's commands in the same way."""

import os
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pinsmith.base.errors import BadInput
from pinsmith.base.place import Place
from pinsmith.builds import docker, loader, reader
from pinsmith.builds.commands import Shell
from pinsmith.builds.files import Files
from pinsmith.builds.machine import Machine
from pinsmith.builds.model import Base
from pinsmith.requirements import shell
from pinsmith.requirements.model import RequirementSet
from tests.builds.support import build_of, found
from tests.support.images import pinsmith

FIRST_LINE = shell.rows_from(Place("f", 1))


def required(write, name, text):
    write(name, text)
    reader.read_file(name, asked := RequirementSet())
    return [requirement.text for requirement in asked.required]


@pytest.mark.parametrize(
    "text",
    [
        "FROM python AS unused\nRUN pip install other==1\nFROM python\nRUN pip install lib==1.0",
        "FROM python\nRUN python -m venv v; v/bin/pip install a b; pip install lib==1.0\nCMD python -m a",
        'FROM python\nRUN bash -c "pip install lib==1.0"',
        "RUN pip install lib==1.0",
    ],
)
def test_a_dockerfile_asks_for_what_its_job_gets(write, text):
    assert required(write, "Dockerfile", text) == ["lib==1.0"]


def test_the_list_of_a_cloned_repository_is_not_the_projects_own(write):
    write("requirements.txt", "own\n")
    assert required(write, "a.sh", "pip install -r /workspace/requirements.txt") == ["own"]
    assert required(write, "b.sh", "git clone http://h.test/x\ncd x\npip install -r requirements.txt") == []


def test_a_script_gives_its_programs_and_its_installs_with_their_places(write):
    write("train.py", "")
    write("scripts/setup.sh", "\npip install lib==1.0\n")
    write("scripts/all.sh", 'cd "$(dirname "$0")/.."\n. scripts/setup.sh\ntorchrun train.py\n')
    build = loader.of_file("scripts/all.sh")
    assert [(line.text, str(line.place)) for line in build.lines] == [("lib==1.0", "scripts/setup.sh:2")]
    assert [(each.program.script, each.place.line) for each in build.start.programs] == [("train.py", 3)]


@pytest.mark.parametrize(
    "code",
    [
        'A="a  b"; show $A "$A" \'$A\' a\\ b',
        "A=dir/name.tar.gz; show ${A%.*} ${A%%.*} ${A#*/} ${A##*.} ${A/a/b} ${A//a/b}",
        'A=; B=b; show ${A:-x} ${A:+y}z ${B:+y} "${A:-${B}}"',
        'A=(one "two three"); show "${A[@]}"',
        'f() { show "$2" "$@"; }\nfunction g { f "$1" y; }\ng "w x"',
        "for a in 1 2; do for b in x y; do show $a$b; done; done",
        "A=1; (A=2; show $A); show $A; { A=3; }; show $A",
        'show "$(dirname "$(dirname a/b/c)")" `dirname x` # show no',
        "cat <<EOF >/dev/null\nshow no\nEOF\nshow yes 2>&1 &&\n  show again",
    ],
)
def test_words_are_those_that_bash_gives(code):
    start = "show() { printf '%s|' \"$@\"; echo; }\n"
    printed = subprocess.run(["bash", "-c", start + code], capture_output=True, text=True, check=True).stdout
    shown = [each for each in shell.commands(code, FIRST_LINE, {}) if each.program == "show"]
    assert ["|".join(each.texts[1:]) + "|" for each in shown] == printed.splitlines()
    assert not any(each.conditional for each in shown)


@pytest.mark.parametrize(
    "code",
    [
        "if a; then show; fi",
        "case $1 in\n  a|b) show ;;\n  *) exit ;;\nesac",
        "while read x; do show; done < list",
        "for x in *.py; do show; done",
        "a || show",
        "[ -f a ] && ls && show",
        "never_called() { show; }",
    ],
)
def test_what_a_branch_runs_is_conditional(code):
    commands = list(shell.commands(code + "\nafter", FIRST_LINE, {}))
    assert {
        each.program: each.conditional for each in commands if each.program in ("show", "after", "b")
    } == {
        "show": True,
        "after": False,
    }


@pytest.mark.parametrize(
    "code",
    [
        "( " * 5000,
        "$(" * 5000,
        "for a in 1 2 3 4 5 6; do\n" * 20 + "ls",
        "f() { f; f; }; f",
        "A=a\n" + "A=$A$A\n" * 99,
    ],
    ids=lambda code: code[:9],
)
def test_code_without_end_is_given_up(code):
    assert len(list(shell.commands(code, FIRST_LINE, {}))) <= shell.MOST_COMMANDS


PIECES = [
    *(
        "pip install ",
        "RUN ",
        "a",
        "==1",
        "-r",
        "-e ",
        "<<E",
        "\nE\n",
        "if ",
        "fi",
        "for ",
        "done",
        "case ",
        "@",
    ),
    *(
        "cd ",
        "cp ",
        "ln ",
        "echo ",
        "bash ",
        "-c ",
        "uv ",
        "sync ",
        "conda ",
        "create ",
        "python ",
        "-m ",
        "/",
    ),
    *" \n\\'\"$(){}[];&|<>#`=",
]


@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join))
def test_any_shell_text_gives_only_lines_that_it_has(text):
    machine = Machine.on(Base("none", ("3.12",)), Files("."))
    try:
        scripts = [each.script() for each in docker.instructions_in(text, "f")]
    except BadInput:
        scripts = []
    for code, place, _ in [(text, Place("f", 1), ""), *scripts]:
        Shell(machine, {}, is_start=True).run_text(code, shell.rows_from(place))
    assert all(1 <= line.place.line <= text.count("\n") + 1 for line in machine.builds("f")[0].lines)


def test_a_list_that_includes_itself_is_refused_by_every_command(write):
    files = {"requirements.txt": "-r more.txt\n", "more.txt": "six\n-r requirements.txt\n"}
    assert found(build_of(write, files)) == ["invalid-line:2"]
    for name, text in (("r.txt", "-r more.txt"), ("setup.sh", "pip install -r more.txt")):
        with pytest.raises(BadInput, match="includes itself"):
            required(write, name, text)


@pytest.mark.parametrize(("first", "expected"), [("ls", [("b.py", 2)]), ("pip install absent", [])])
def test_check_reads_the_programs_of_a_shell_script_that_is_named(image, write, first, expected):
    write("a.py", "")
    write("b.py", "\nimport absent\n")
    write("all.sh", f"{first}\nfor name in a b; do python $name.py; done\n")
    findings = pinsmith("check", "--json", "--python", image.python, "all.sh").json["findings"]
    assert [(each["file"], each["line"]) for each in findings if each["id"] == "missing-import"] == expected


def test_a_list_that_is_also_given_as_constraints_is_still_installed(write):
    write("pins.txt", "lib==1.0\n")
    assert required(write, "r.txt", "-c pins.txt\n-r pins.txt") == ["lib==1.0"]
    assert required(write, "setup.sh", "pip install -c pins.txt -r pins.txt") == ["lib==1.0"]


def test_a_folder_of_wheels_is_found_beside_the_list_that_names_it(write):
    write("lists/wheels/lib-1.0-py3-none-any.whl", "")
    write("lists/r.txt", "--find-links wheels\nlib\n")
    write("setup.sh", "pip install -r lists/r.txt")
    reader.read_file("lists/r.txt", listed := RequirementSet())
    (install,) = loader.of_file("setup.sh").installs
    assert (
        list(install.index_options)
        == listed.index_options
        == [("find-links", os.path.abspath("lists/wheels"))]
    )

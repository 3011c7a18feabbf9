"""Each install line is carried out as pip or uv would, and nothing is repaired on the way."""

import sys

import pytest

from tests.commands.preflight.support import add_app, errors, fix_of, got, preflight, skipped
from tests.support.images import pinsmith, run

PYTHON = "{}.{}".format(*sys.version_info)


def dockerfile(write, *commands, base="python:3.11"):
    write("Dockerfile", f"FROM {base}\n" + "".join(f"RUN {command}\n" for command in commands))


@pytest.mark.parametrize(
    "lines",
    [
        ["app"],
        ["lib==1.0", "lib"],
        ["lib==1.0", "-U lib"],
        ["app==1.0", "app"],
        ["app==1.0", "-U app"],
        ["app==1.0", "lib==2.0"],
        ["--no-deps app"],
        ["lib==1.0", "--no-deps app==2.0"],
        ["lib==1.0", "app"],
        ["app lib==1.0"],
        ["lib==1.0", "--force-reinstall lib"],
    ],
    ids=" then ".join,
)
def test_the_prediction_is_what_pip_really_installs(image, index, write, lines):
    add_app(index)
    dockerfile(write, *(f"pip install {line}" for line in lines), base=f"python:{PYTHON}")
    for line in lines:
        pip = (sys.executable, "-m", "pip", "--python", image.python, "install", "--index-url", index.url)
        assert run(*pip, "--no-compile", "--disable-pip-version-check", *line.split()).code == 0
    assert got(preflight(), "app", "lib") == [image.versions().get(name) for name in ("app", "lib")]


def test_lines_that_collide_are_an_error_with_an_edit_that_works(index, write):
    add_app(index)
    write("requirements.txt", "# pins\napp==1.0\nlib==2.0\n")
    result = preflight()
    assert (result.code, errors(result)) == (1, {"no-solution": "requirements.txt:2"})
    assert fix_of(result, "no-solution") == "write `app==2.0` at requirements.txt:2, in place of `app==1.0`"
    write("requirements.txt", "# pins\napp==2.0\nlib==2.0\n")
    assert preflight().code == 0


def test_a_chain_of_edits_names_each_line_once_with_its_last_version(index, write):
    add_app(index)
    index.add("tool", "1.0", ["lib==0.5"])
    index.add("tool", "2.0", ["lib"])
    write("requirements.txt", "lib==0.9\ntool==1.0\n")
    fix = fix_of(preflight(), "no-solution")
    assert sorted(fix.split(", and ")) == [
        "write `lib==2.0` at requirements.txt:1, in place of `lib==0.9`",
        "write `tool==2.0` at requirements.txt:2, in place of `tool==1.0`",
    ]


def test_a_later_line_that_breaks_an_earlier_package_is_not_repaired(index, write):
    add_app(index)
    dockerfile(write, "pip install app==1.0", "pip install lib==2.0")
    result = preflight()
    assert (result.code, got(result, "app", "lib")) == (1, ["1.0", "2.0"])


def test_the_base_image_decides_the_python(index, write):
    index.add("lib", "1.0")
    index.add("lib", "2.0", python=">=3.11")
    dockerfile(write, "pip install lib==2.0", base="python:3.10-slim")
    result = preflight()
    assert (result.json["python"], errors(result)) == ("3.10", {"no-solution": "Dockerfile:2"})
    assert "lib==1.0" in fix_of(result, "no-solution")


def test_a_python_that_is_only_a_guess_makes_no_error(index, write):
    index.add("lib", "2.0", python=">=3.12")
    write("requirements.txt", "lib==2.0\n")
    result = preflight()
    assert (result.code, got(result, "lib")) == (0, ["2.0"])
    assert preflight("--python-version", "3.11").code == 1


def test_a_pin_for_a_very_old_python_is_no_error_where_none_is_named(index, write):
    index.add("lib", "1.0", python="<3.8")
    write("requirements.txt", "lib==1.0\n")
    result = preflight()
    assert (result.json["verdict"], result.json["python"]) == ("unsure", "3.7")


@pytest.mark.parametrize(
    ("base", "command", "fails"),
    [
        ("python:3.11", "pip install pyyaml==5.4.1", True),
        ("python:3.11", "pip install pyyaml==6.0.1", False),
        ("python:3.11", "pip install --no-build-isolation pyyaml==5.4.1", False),
        ("python:3.12", "pip install aiohttp==3.8.6", True),
        ("python:3.11", "pip install aiohttp==3.8.6", False),
        ("python:3.12", "AIOHTTP_NO_EXTENSIONS=1 pip install aiohttp==3.8.6", False),
        ("python:3.11", "apt-get install -y ffmpeg && pip install av==11.0.0", True),
        ("python:3.11", "apt-get install -y libavdevice-dev && pip install av==11.0.0", False),
    ],
)
def test_a_build_that_is_known_to_fail_is_an_error(index, write, base, command, fails):
    index.add(*command.split()[-1].split("=="), sdist=True)
    dockerfile(write, command, base=base)
    assert errors(preflight()) == ({"source-build": "Dockerfile:2"} if fails else {})


def test_a_fault_of_a_dependency_is_shown_at_the_line_that_brings_it(index, write):
    index.add("first", "1.0")
    index.add("second", "1.0", ["pyyaml"])
    index.add("pyyaml", "5.4.1", sdist=True)
    write("requirements.txt", "first\nsecond\n")
    assert errors(preflight()) == {"source-build": "requirements.txt:2"}


def test_lines_that_are_skipped_for_one_reason_are_shown_once(index, write):
    dockerfile(write, "make a", "make b", "make c")
    assert "Dockerfile:2: make, which is not run; so it is at 2 more lines" in pinsmith("preflight").out


def test_the_triton_of_a_pytorch_image_is_not_taken_for_the_newest(index, write):
    index.add("app", "1.0", ["triton"])
    index.add("triton", "3.9.0")
    dockerfile(write, "pip install app", base="pytorch/pytorch:2.5.1-cuda12.4-cudnn9-runtime")
    result = preflight()
    assert (got(result, "app", "triton"), result.json["findings"]) == (["1.0", None], [])


def test_a_tag_that_names_a_python_decides_it(index, write):
    index.add("lib", "1.0")
    dockerfile(write, "pip install lib", base="someone/server:python3.7-slim")
    assert preflight().json["python"] == "3.7"


@pytest.mark.parametrize(("base", "code"), [("python:3.7", 0), ("python:3.13", 1)])
def test_metadata_that_uv_cannot_read_stops_only_a_new_pip(index, write, base, code):
    index.add("server", "1.0", ["lib (>=1.*)"], files={})
    index.add("lib", "1.0")
    dockerfile(write, "pip install server==1.0", base=base)
    assert preflight().code == code


def test_an_edit_does_not_pass_because_uv_names_another_fault_first(index, write):
    index.add("late", "2.0")
    write("requirements.txt", "absent==0.0.0\nlate==1.0\n")
    assert "absent==0.0.*" not in fix_of(preflight(), "no-solution")


@pytest.mark.parametrize(
    ("code", "is_followed"),
    [
        ("setup(install_requires=open('list.txt').read().splitlines())", True),
        ("with open('list.txt') as file:\n    lines = file.readlines()\nsetup(install_requires=lines)", True),
        ("def read(path):\n    return list(open(path))\nsetup(install_requires=read('list.txt'))", True),
        ("lines = list(open('list.txt'))\nlines.remove('lib')\nsetup(install_requires=lines)", False),
        ("setup(install_requires=[line for line in open('list.txt') if 'lib' not in line])", False),
    ],
)
def test_a_setup_py_that_only_reads_a_list_installs_that_list(index, write, code, is_followed):
    index.add("lib", "1.0")
    write("list.txt", "lib\n")
    write("setup.py", code)
    assert got(preflight(), "lib") == ["1.0" if is_followed else None]


def test_an_install_that_may_fail_does_not_fail_the_build(index, write):
    dockerfile(write, "pip install absent || true")
    assert preflight().code == 0


def test_a_line_takes_its_own_index(index, extra, write):
    index.add("lib", "1.0")
    extra.add("lib", "7.0")
    dockerfile(write, f"pip install lib --index-url {extra.url}")
    assert got(preflight(), "lib") == ["7.0"]


def test_a_known_break_is_an_error_at_the_line_that_brings_it(index, write):
    add_app(index)
    rule = 'format = 1\n[[rule]]\nid = "r"\nwhen = ["app", "lib>=2"]\nbreaks = "No."\nfixes = [["lib<2"]]\n'
    write("requirements.txt", "\napp\n")
    result = preflight("--rules", write("rules/r.toml", rule))
    assert (errors(result), fix_of(result, "r")) == (
        {"r": "requirements.txt:2"},
        "add `lib<2` to requirements.txt",
    )
    assert preflight("--rules", write("rules/r.toml", rule + 'spares = ["app.Part"]\n')).code == 0


@pytest.mark.parametrize(
    ("line", "id", "fix"),
    [
        ("certifi @ file:///croot/certifi_17/work/certifi", "missing-file", "write `certifi`"),
        ("pip install lib", "invalid-line", "write `lib`"),
        ("lib=1.0", "invalid-line", "write `lib==1.0`"),
        ("-r other.txt", "missing-file", "correct the path"),
    ],
)
def test_what_is_certain_needs_no_index(write, dead_url, line, id, fix):
    write("requirements.txt", f"lib\n{line}\n")
    result = preflight(env={"UV_DEFAULT_INDEX": dead_url})
    assert (result.code, errors(result), fix_of(result, id)) == (1, {id: "requirements.txt:2"}, fix)


def test_with_no_index_and_nothing_certain_the_answer_is_not_known(write, dead_url):
    write("requirements.txt", "lib\n")
    assert preflight(env={"UV_DEFAULT_INDEX": dead_url}).code == 3


def test_a_git_url_needs_git(index, write, dead_url):
    dockerfile(write, f"pip install git+{dead_url}/lib.git", base="python:3.11-slim")
    assert errors(preflight()) == {"missing-tool": "Dockerfile:2"}
    dockerfile(
        write, "apt-get install -y git", f"pip install git+{dead_url}/lib.git", base="python:3.11-slim"
    )
    result = preflight()
    assert result.code == 0
    assert "lib is not built" in skipped(result)


def add_odd_packages(index):
    """Each is a point on which pip and uv differ."""
    add_app(index)
    index.add("pins-yanked", "1.0", ["gone==1.0"])
    index.add("gone", "1.0")
    index.yanked["gone"] = "a mistake"
    index.add("too-new", "1.0", python=">=3.99")
    index.add("capped", "1.0")
    index.add("capped", "2.0", python="<3.7")
    wheel = index.add("far", "1.0")
    index.add("has-url", "1.0", [f"far @ {wheel.as_uri()}"])
    index.add("sloppy", "1.0", ["lib>=1.0.*"])
    index.add("pip", "25.0")


@pytest.mark.parametrize(
    ("line", "name", "version"),
    [
        ("pins-yanked", "gone", "1.0"),
        ("--ignore-requires-python too-new==1.0", "too-new", "1.0"),
        ("--use-deprecated=legacy-resolver app==1.0 lib==2.0", "lib", "2.0"),
        ("has-url", "has-url", "1.0"),
        ("capped", "capped", "1.0"),
    ],
)
def test_what_pip_installs_and_uv_refuses_is_no_error(index, write, line, name, version):
    add_odd_packages(index)
    index.ranges = False
    dockerfile(write, f"pip install {line}")
    result = preflight()
    assert (errors(result), got(result, name)) == ({}, [version])


@pytest.mark.parametrize(
    ("commands", "id"),
    [
        (["pip install -r hashed.txt"], "invalid-line"),
        (["pip install pip==25.0", "pip install sloppy==1.0"], "no-solution"),
        (["pip install --use-deprecated=legacy-resolver lib==9.0"], "no-solution"),
        (["pip install too-new"], "no-solution"),
    ],
)
def test_what_stops_pip_is_an_error(index, write, commands, id):
    add_odd_packages(index)
    write("hashed.txt", f"app==1.0 --hash=sha256:{'0' * 64}\n")
    write("Dockerfile", "FROM python:3.11\nCOPY . .\n" + "".join(f"RUN {each}\n" for each in commands))
    assert list(errors(preflight())) == [id]


@pytest.mark.parametrize(
    ("code", "fix"),
    [
        ("import lib", "remove `pandas==2.0` at requirements.txt:2 if the job does not need it"),
        ("import lib, pandas", "loosen or remove one of these requirements"),
    ],
)
def test_a_line_with_only_a_placeholder_is_removed_unless_the_job_imports_it(index, write, code, fix):
    add_app(index)
    index.add("pandas", "0.0.1")
    write("requirements.txt", "lib\npandas==2.0\n")
    write("app.py", code)
    assert fix_of(preflight("--python-version", "3.11"), "no-solution") == fix

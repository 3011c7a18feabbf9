"""Odd and large project files give a documented exit code, in a time that grows in line with their size."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from pinsmith.project import files
from tests.support.images import PINSMITH, run

MEANINGLESS = ["python_version ~= 'x'", "os_name ~= 'posix'", "'a' in extras"]
HUNG = 60  # seconds: far more than linear work takes on the large inputs


def notebook(cells):
    return json.dumps({"cells": [{"cell_type": "code", "source": [cell]} for cell in cells]}, indent=1)


@pytest.mark.parametrize("named", ["p", "p/train.py"])
def test_a_script_is_decoded_by_its_coding_line(image, write, named):
    write("p/train.py", "").write_bytes("# -*- coding: latin-1 -*-\nx = 'é'\nimport gone\n".encode("latin-1"))
    (finding,) = image.pinsmith("check", named, "--json").json["findings"]
    assert (finding["id"], finding["line"]) == ("missing-import", 3)


def test_a_requirements_file_in_a_project_is_decoded_by_its_coding_line(image):
    Path("requirements.txt").write_bytes("# coding: latin-1\n# é\naa\n".encode("latin-1"))
    assert image.pinsmith("check", "requirements.txt", "--json").findings == {
        ("unmet-requirement", "aa"): "error"
    }


@pytest.mark.parametrize(
    "data", [b"x = '\xe9'", b"# coding: nope", b"# coding: rot13", "x = 1".encode("utf-16")]
)
def test_a_script_that_python_cannot_decode_is_refused(image, data):
    Path("train.py").write_bytes(data)
    result = image.pinsmith("check", "train.py")
    assert (result.code, "Python cannot decode train.py" in result.err) == (2, True)


@pytest.mark.parametrize("marker", MEANINGLESS)
@pytest.mark.parametrize("arguments", [["check", "-r", "r.txt"], ["check", "r.txt"], ["plan", "-r", "r.txt"]])
def test_a_marker_that_means_nothing_is_refused_with_its_line(image, write, marker, arguments):
    write("r.txt", f"bb\naa; {marker}\n")
    result = image.pinsmith(*arguments)
    assert (result.code, "r.txt:2" in result.err) == (2, True)


@pytest.mark.parametrize("marker", MEANINGLESS)
def test_such_a_marker_in_a_packages_metadata_stops_nothing(image, index, marker):
    index.add("bb", "1.0")
    image.add("aa", "1.0", [f"gone; {marker}"])
    result = image.pinsmith("install", "aa", "bb", "--json")
    assert (result.code, result.changes) == (0, {"bb": (None, "1.0")})
    assert any("aa 1.0 declares" in item["reason"] for item in result.json["skipped"])


def test_links_that_lead_nowhere_are_reported_and_the_rest_is_checked(image, write):
    write("p/train.py", "import gone\nimport loop\n")
    os.symlink("loop.py", "p/loop.py")
    os.symlink("nowhere", "p/broken.py")
    os.symlink("knot", "p/knot")
    result = image.pinsmith("check", "p", "--json")
    found = {(each["id"], each["file"]) for each in result.json["findings"]}
    unreadable = {("unreadable-file", "p/loop.py"), ("unreadable-file", "p/broken.py")}
    assert (result.code, found) == (1, {("missing-import", "p/train.py"), *unreadable})


def test_a_fifo_in_a_project_is_never_opened(image, write):
    write("p/train.py", "import gone")
    for name in (".gitignore", "pipe.py", "requirements.txt", "pyproject.toml"):
        os.mkfifo(f"p/{name}")
    result = image.pinsmith("check", "p", "--json", timeout=HUNG)
    assert result.findings == {("missing-import", "gone"): "error"}


def test_a_pipe_is_read_once(image, index):
    index.add("aa", "1.0")
    assert image.pinsmith("check", "/dev/stdin", input="aa\n").code == 1
    assert image.pinsmith("run", "--install", "-r", "/dev/stdin", "--", "true", input="aa\n").code == 0
    assert image.versions() == {"aa": "1.0"}


def test_what_cannot_be_read_is_reported(image, write):
    write("p/secret/a.py", "").parent.chmod(0)
    write("p/b.py", "").chmod(0)
    # Root reads everything, unless it gives up that right.
    as_user = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.getuid() == 0 else []
    if as_user and subprocess.call(f"{' '.join(as_user)} true", shell=True) != 0:
        pytest.skip("root cannot give up its rights here")
    result = run(*as_user, *PINSMITH, "check", "--python", image.python, "p", "--json")
    found = {(each["id"], each["file"]) for each in result.json["findings"]}
    assert found == {("unreadable-file", "p/secret"), ("unreadable-file", "p/b.py")}


LARGE = {
    "cells": ("n.ipynb", lambda: notebook(["x = 1"] * 30_000 + ["import gone"])),
    "blanks": ("n.ipynb", lambda: notebook([" " * 300_000 + "# x", "import gone"])),
    "quotes": ("n.ipynb", lambda: notebook(['"\\' * 200_000])),
    "floors": ("r.txt", lambda: "".join(f"aa>={n}\n" for n in range(3_000))),
}


@pytest.mark.parametrize("name", LARGE)
def test_a_large_file_is_read_to_its_end(image, write, name):
    path, text = LARGE[name]
    result = image.pinsmith("check", write(path, text()), "--json", timeout=HUNG)
    assert max(finding["line"] for finding in result.json["findings"]) >= text().count("\n") - 5


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        (">=50", "<50"),
        ("<60", ">=60"),
        ("==55.*", "==56"),
        ("~=55.0", "<55"),
        ("!=55", "==55"),
        (">55", "<=55"),
    ],
)
def test_a_collision_is_found_among_many_lines(image, write, earlier, later):
    lines = [f">={n}" for n in range(20)] + [earlier] + [f"<{n}" for n in range(100, 120)] + [later]
    path = write("r.txt", "".join(f"aa{line}\n" for line in lines))
    findings = image.pinsmith("check", path, "--json").json["findings"]
    (collision,) = [each for each in findings if each["id"] == "colliding-pins"]
    assert (collision["line"], f"collides with aa{earlier} " in collision["message"]) == (42, True)


@pytest.mark.parametrize("line", ["*a" * 12 + "b.py", "*" * 12 + "b.py", "**/a/" * 12 + "*b.py"])
def test_a_gitignore_line_with_twelve_stars_ends_and_is_obeyed(image, write, line):
    folder = "p/" + "a/" * 40
    write("p/.gitignore", line)
    write(f"{folder}{'a' * 100}b.py", "import ignored")
    write(f"{folder}{'a' * 100}.py", "import gone")
    result = image.pinsmith("check", "p", "--json", timeout=HUNG)
    assert result.findings == {("missing-import", "gone"): "error"}


@pytest.mark.parametrize(
    "text",
    [
        "*\n!*/\n!a*.py",
        "*.py\n!*a*b*.py",
        "*a*b*\n!ab.py",
        "*u*t*/",
        "/*u*/*b*.py",
        "out/**\n!out/ab.py",
        "**/*e*p*/**",
        "!\n[z-a].py\nbad\\\n/c.py",
        "\ufeffc.py\r\n#ab.py\r\n",
    ],
)
def test_the_same_files_are_ignored_as_by_git(write, text):
    for folder in ("p", "p/out", "p/out/deep", "p/src/deep"):
        write(f"{folder}/ab.py", "")
        write(f"{folder}/c.py", "")
    write("p/.gitignore", text)
    assert run("git", "init", "-q", "p").code == 0
    by_git = run("git", "-C", "p", "ls-files", "--others", "--exclude-standard", "*.py").out.split()
    assert sorted(files.walk("p", set())) == [f"p/{path}" for path in by_git]

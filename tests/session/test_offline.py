"""The gate downloads nothing, and runs nothing of the project's."""

import pytest

from tests.support.wheels import build_sdist, source_files


@pytest.fixture
def built(tmp_path):
    """The file that a build leaves."""
    return tmp_path / "built"


@pytest.fixture
def lib(write, built):
    """A project that tells its name only to a build."""
    for name, text in source_files("mine", "1.0", before_build=f"open({str(built)!r}, 'w')").items():
        write(f"lib/{name}", text)


@pytest.mark.parametrize("line", ["-e ./lib", "./lib", "{url}/main.zip", "git+{url}/repo.git"])
def test_a_line_with_no_name_is_skipped(image, index, write, lib, built, line):
    write("r.txt", line.format(url=index.url.rstrip("/")))
    result = image.pinsmith("check", "-r", "r.txt", "r.txt", "--json")
    (reason,) = [item["reason"] for item in result.json["skipped"] if "r.txt:1" in item["reason"]]
    assert (result.code, "has no name" in reason) == (0, True)
    started = image.pinsmith("run", "-r", "r.txt", "--", "echo", "started")
    assert (started.out, "has no name" in " ".join(started.err.split())) == ("started\n", True)
    assert (built.exists(), index.requests) == (False, [])


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("setup.py", "from setuptools import setup\nsetup(name='Mine')"),
        ("setup.cfg", "[metadata]\nname = mine"),
        ("PKG-INFO", "Metadata-Version: 2.1\nName: mine"),
        ("pyproject.toml", "[tool.poetry]\nname = 'mine'"),
    ],
)
def test_a_name_is_read_from_static_metadata(image, write, lib, built, file, text):
    write(f"lib/{file}", text)
    result = image.pinsmith("check", "-r", write("r.txt", "-e ./lib"), "--json")
    assert (result.findings, built.exists()) == ({("unmet-requirement", "mine"): "error"}, False)


def test_a_name_is_read_from_an_archives_file_name(image, write, built):
    archive = build_sdist("dist", "mine", "1.0", before_build=f"open({str(built)!r}, 'w')", static=False)
    result = image.pinsmith("check", "-r", write("r.txt", f"./{archive}"), "--json")
    assert (result.findings, built.exists()) == ({("unmet-requirement", "mine"): "error"}, False)


@pytest.mark.parametrize("line", ["-e ./lib", "./lib"])
def test_run_installs_a_line_with_no_name_once(image, index, write, lib, built, line):
    command = ("run", "--install", "-r", write("r.txt", line), "--", "echo", "started")
    assert image.pinsmith("plan", "-r", "r.txt", "--json").changes == {"mine": (None, "1.0")}
    assert (image.pinsmith(*command).out, image.versions()) == ("started\n", {"mine": "1.0"})
    built.unlink()
    index.requests.clear()
    assert (image.pinsmith(*command).out, built.exists(), index.requests) == ("started\n", False, [])


def test_a_lock_is_checked_without_its_sources(image, index, write, lib, built):
    rows = (
        '[[packages]]\nname = "mine"\ndirectory = {path = "lib"}\n'
        f'[[packages]]\nname = "other"\n'
        f'archive = {{url = "{index.url}/o.zip", hashes = {{sha256 = "{"0" * 64}"}}}}\n'
    )
    result = image.pinsmith("check", "--lock", write("pylock.toml", f'lock-version = "1.0"\n{rows}'))
    assert (result.code, built.exists(), index.requests) == (1, False, [])

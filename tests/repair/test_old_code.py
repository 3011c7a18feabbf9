import os
import subprocess

import pytest

# What each release of `lib` offers.
RELEASES = {
    "1.0": "def load(): ...\ndef score(a, squared=True): ...\nclass Base:\n  def run(self): self.step()",
    "1.1": "def load(): ...\ndef score(a, squared=True): ...\nclass Base:\n  def run(self): self.step()",
    "1.2": "def score(a, squared=True): ...\nclass Base:\n  def run(self): self.step()",
    "1.3": "def score(a): ...\ndef new(): ...\nclass Base:\n  def run(self): self.step()",
    "2.0": "def score(a): ...\ndef new(): ...\nclass Base:\n  def run(self): self.step(batch=1)",
}
START = "open('starts.log', 'a').write('x')\nimport lib\n"
BOTH = START + "lib.score(1, squared=False)\nlib.load()"


def files(version):
    return {"lib/__init__.py": RELEASES[version] + "\n  def step(self, batch=0): ..."}


@pytest.fixture
def lib(image, index):
    for number, version in enumerate(RELEASES, 1):
        index.add("lib", version, date=f"2024-0{number}-01", files=files(version))
    return image.add("lib", "2.0", files=files("2.0"))


def starts():
    return os.path.getsize("starts.log") if os.path.exists("starts.log") else 0


def run_fix(image, *flags):
    return image.pinsmith("run", "--fix", *flags, "--", "python", "t.py")


@pytest.mark.parametrize(
    ("code", "version"),
    [
        (BOTH, "1.1"),
        (START + "def main(): lib.score(1, squared=False)\nlist(map(lambda f: f(), [main]))", "1.2"),
        (START + "class Mine(lib.Base):\n  def step(self): ...\nMine().run()", "1.3"),
        (START + "def unused(): lib.load()", "2.0"),
    ],
)
def test_versions_are_chosen_once_for_all_uses_and_the_job_starts_once(lib, write, code, version):
    write("t.py", code)
    result = run_fix(lib)
    assert (result.code, starts(), lib.versions()["lib"]) == (0, 1, version), result.err


def test_install_makes_the_same_repair_even_for_a_package_that_it_adds(image, index, write):
    for version in RELEASES:
        index.add("lib", version, files=files(version))
    write("t.py", START + "lib.score(1, squared=False)")
    result = image.pinsmith("install", "lib", "--project", "t.py", "--json")
    assert (result.code, starts(), image.versions()["lib"]) == (0, 0, "1.2"), result.err
    assert image.pinsmith("undo").code == 0
    assert "lib" not in image.versions()


def test_the_reason_for_a_change_gives_the_name_with_what_holds_it(lib, write):
    write("t.py", "import lib\nlib.load()")
    result = lib.pinsmith("install", "--project", "t.py", "--json")
    assert result.json["changes"][0]["reason"].startswith("lib.load at t.py:2 asks for lib==")


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("lib.scroe(1)", ["no other release of lib fits", "did you mean score?"]),
        ("lib.load()\nlib.new()", ["no release of lib fits both that and lib.load"]),
    ],
)
def test_what_no_release_offers_moves_nothing(lib, write, code, words):
    write("t.py", START + code)
    result = run_fix(lib)
    assert (result.code, starts(), lib.versions()["lib"]) == (125, 0, "2.0")
    assert all(word in " ".join(result.err.split()) for word in words), result.err


@pytest.mark.parametrize("source", ["freeze", "comment", "notebook", "commit"])
def test_the_release_of_the_projects_time_is_preferred(lib, write, source):
    write("t.py", BOTH)
    if source == "freeze":
        write("pip-freeze.txt", "lib==1.0\n")
    elif source == "comment":
        write("t.py", "# !pip install -q a==1 lib==1.0\n" + BOTH)
    elif source == "notebook":
        write("t.ipynb", '{"cells": [{"outputs": [{"text": ["Successfully installed a-1 lib-1.0\\n"]}]}]}')
    else:
        git = ["git", "-c", "user.name=a", "-c", "user.email=a@example.com"]
        for words in (["init", "-q"], ["add", "t.py"], ["commit", "-qm", "a", "--date=2024-01-20T12:00"]):
            subprocess.run([*git, *words], check=True)
    result = run_fix(lib)
    assert (result.code, lib.versions()["lib"]) == (0, "1.0"), result.err
    assert "not behaviour" in " ".join(result.err.split())


def test_where_that_release_cannot_be_installed_the_next_one_that_can_is_taken(lib, index, write):
    index.add("lib", "0.9", ["compiled<1"], files=files("1.0"))
    write("t.py", "# pip install lib==0.9\n" + BOTH)
    assert (run_fix(lib).code, lib.versions()["lib"]) == (0, "1.0")


def test_a_wheel_from_long_before_the_last_release_that_fits_is_not_taken(image, index, write):
    index.add("lib", "0.1", date="2014-01-01", files=files("1.0"))
    index.add("lib", "1.1", date="2020-01-01", files=files("1.1"), python="<3.9")
    index.add("lib", "2.0", files=files("2.0"))
    image.add("lib", "2.0", files=files("2.0"))
    write("t.py", BOTH)
    result = run_fix(image)
    assert (result.code, image.versions()["lib"]) == (125, "2.0")
    assert "lib 1.1 is the last that fits" in " ".join(result.err.split())


def test_an_old_trainer_gets_the_major_release_of_its_day_of_the_library_under_it(image, index, write):
    for version, date in [("4.1", "2024-01-01"), ("4.2", "2024-06-01"), ("5.0", "2025-01-01")]:
        index.add("transformers", version, date=date)
    index.add("trl", "0.5", ["transformers"], date="2024-02-01", files={"trl/__init__.py": "old = 1"})
    image.add("transformers", "5.0").add("trl", "1.0", ["transformers"])
    write("t.py", "from trl import old")
    assert run_fix(image, "--no-rules").code == 0
    assert image.versions() == {"trl": "0.5", "transformers": "4.2"}


LAZY = """open(__file__ + ".log", "a").write("x")
def __getattr__(name):
  return TABLE[name] if name in TABLE else object.no
"""


def test_the_real_objects_are_asked_once_where_the_source_is_unsure(image, index, write):
    index.add("lib", "1.0", files={"lib/__init__.py": "old = 1"})
    image.add("lib", "2.0", files={"lib/__init__.py": LAZY + "TABLE = dict(new=1)"})
    write("t.py", START + "lib.new")
    assert [run_fix(image).code, run_fix(image).code] == [0, 0]
    assert (image.site / "lib/__init__.py.log").stat().st_size == 3
    assert index.requests == []

    write("t.py", START + "lib.old")
    assert image.pinsmith("check", "t.py").code == 0
    assert "lib 2.0 has no old" in image.pinsmith("check", "--deep", "t.py").out
    assert (run_fix(image).code, starts(), image.versions()["lib"]) == (0, 3, "1.0")


def test_the_real_objects_are_not_asked_before_an_install_and_again_after_it(image, index, write):
    image.add("lib", "2.0", files={"lib/__init__.py": LAZY + "TABLE = dict(new=1)"})
    index.add("extra", "1.0")
    write("t.py", START + "lib.new")
    assert (run_fix(image, "extra").code, starts()) == (0, 1)
    assert (image.site / "lib/__init__.py.log").stat().st_size == 2


def test_plain_run_stops_only_for_what_the_real_objects_confirm(image, write):
    sneaky = "import sys\nsys._getframe().f_globals['hid' + 'den'] = 1"
    image.add("lib", "2.0", files={"lib/__init__.py": sneaky})
    write("t.py", START + "lib.hidden")
    assert image.pinsmith("run", "--", "python", "t.py").code == 0
    write("t.py", START + "lib.gone")
    assert (image.pinsmith("run", "--", "python", "t.py").code, starts()) == (125, 1)

"""`install` repairs what its verification finds, or rolls back with the cause."""

import os
from pathlib import Path

import pytest

from tests.deep.test_deep import skipped

APP = {"app/__init__.py": "from lib import old_name\n"}
OLD_LIB = {"lib/__init__.py": "old_name = 1\n"}


@pytest.fixture
def releases(index):
    """app needs a name that lib 2.0 has dropped, and does not say so."""
    index.add("app", "1.0", ["lib"], files=APP)
    index.add("lib", "1.0", files=OLD_LIB)
    index.add("lib", "1.1", files=OLD_LIB)
    index.add("lib", "2.0")
    return index


def test_a_broken_release_is_held_back_in_one_transaction_and_stays_so(image, releases, dead_url):
    before = image.tree()
    result = image.pinsmith("install", "app", "--json")
    assert (result.code, result.changes) == (0, {"app": (None, "1.0"), "lib": (None, "1.1")})
    why = "app 1.0 asks for lib.old_name, which lib 2.0 does not have"
    assert any(note.startswith(f"Taking lib 1.1 in place of 2.0: {why}") for note in result.json["notes"])
    assert result.json["changes"][1]["reason"].startswith(why)
    assert result.json["keep"][0].startswith("lib")

    repaired = image.tree()
    offline = {"UV_DEFAULT_INDEX": dead_url}
    assert image.pinsmith("install", "app", env=offline).code == 0
    assert image.pinsmith("run", "--install", "app", "--", "true", env=offline).code == 0
    assert image.tree() == repaired
    assert (image.pinsmith("undo").code, image.tree()) == (0, before)


def test_an_installed_package_that_does_not_import_is_repaired_though_the_plan_is_empty(
    image, releases, write
):
    image.add("app", "1.0", ["lib"], files=APP).add("lib", "2.0")
    write("requirements.txt", "app\n")
    result = image.pinsmith("install", "-r", "requirements.txt", "--save")
    assert (result.code, image.run("import app").code) == (0, 0)
    assert "Taking lib 1.1 in place of 2.0" in result.out
    assert Path("requirements.txt").read_text().startswith("app\nlib")


def test_the_projects_imports_are_repaired_and_its_code_is_not_run(image, releases, write):
    image.add("app", "1.0", ["lib"], files=APP).add("lib", "2.0")
    for name in ("job/train.py", "lib.py"):
        write(f"work/{name}", f"open({os.path.abspath('tripped')!r}, 'w')\nimport app\n")
    result = image.pinsmith("install", "--project", "job", cwd="work")
    assert (result.code, image.versions()["lib"], os.path.exists("tripped")) == (0, "1.1", False)


def test_run_starts_its_command_on_the_repaired_image(image, releases):
    result = image.pinsmith("run", "--install", "app", "--", "python", "-c", "import app; print('started')")
    assert (result.code, result.out) == (0, "started\n")
    assert "Taking lib 1.1 in place of 2.0" in result.err


@pytest.mark.parametrize("is_installed", [False, True])
def test_a_pin_of_the_users_is_not_overruled_and_the_cause_is_given(image, releases, is_installed):
    if is_installed:
        image.add("app", "1.0", ["lib"], files=APP).add("lib", "2.0")
    before = image.tree()
    result = image.pinsmith("install", "app", "lib==2.0")
    assert (result.code, image.tree()) == (3, before)
    assert "old_name" in result.err
    assert "no problems" not in result.out


def test_the_way_out_that_the_hint_names_works(image, index):
    index.add("app", "1.0", files={"app.py": "raise KeyError('DISPLAY')"})
    hint = image.pinsmith("install", "app", "--json").json["error"]["hint"]
    waiver = hint.partition("--ignore ")[2].split()[0]
    assert image.pinsmith("install", "app", "--ignore", waiver).code == 0
    assert image.pinsmith("install").code == 0


def test_a_repair_does_not_break_what_imported(image, releases):
    releases.add("other", "1.0", ["lib"], files={"other.py": "from lib import __version__"})
    assert (image.pinsmith("install", "app", "other").code, image.versions()) == (3, {})


def test_with_a_lock_it_never_searches(image, releases):
    assert image.pinsmith("lock", "app", "--output", "pylock.toml").code == 0
    result = image.pinsmith("install", "--lock", "pylock.toml", "app")
    assert (result.code, image.versions(), "Trial" in result.err) == (3, {}, False)


def test_a_package_is_added_for_a_missing_module_only_if_it_is_allowed(image, index):
    index.add("app", "1.0", files={"app.py": "import helper"})
    index.add("helper", "1.0")
    refused = image.pinsmith("install", "app")
    assert (refused.code, "--allow" in refused.err) == (3, True)
    assert image.pinsmith("install", "app", "--allow", "helper").code == 0
    assert image.versions() == {"app": "1.0", "helper": "1.0"}


@pytest.mark.parametrize("code", ["import plots", "raise ImportError('run: pip install \"app[viz]\"')"])
def test_a_module_that_needs_an_extra_is_skipped(image, index, code):
    index.add("app", "1.0", ['plots; extra == "viz"'], files={"app.py": "", "app_viz.py": code})
    result = image.pinsmith("install", "app", "--json")
    assert (result.code, "optional extra" in skipped(result)["import app_viz"]) == (0, True)


def test_a_missing_system_library_is_a_warning(image, index):
    error = "libGL.so.1: cannot open shared object file: No such file or directory"
    index.add("app", "1.0", files={"app.py": f"raise ImportError({error!r})"})
    result = image.pinsmith("install", "app")
    assert (result.code, "libgl1" in result.out, "no problems" in result.out) == (0, True, False)

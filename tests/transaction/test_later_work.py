"""Undo and recovery keep what another installer did since."""

import pytest

from tests.support.images import run
from tests.support.kills import killed_at

FAST = ("--no-verify", "--no-compile")


def files_of_aa(version):
    return {"aa/__init__.py": f"V = {version}", f"aa/only{version}.py": "", f"aa_extra{version}.py": ""}


@pytest.fixture
def wheels(image, index):
    found = {version: index.add("aa", version, files=files_of_aa(version)) for version in "123"}
    image.uv_install(found["1"])
    return found


def kill_after_the_move(image, *requirements):
    assert image.pinsmith("install", *FAST, *requirements).code == 0
    (image.site / ".pinsmith" / "last").rename(image.site / ".pinsmith" / "open")


def modules(image):
    return {str(path.relative_to(image.site)) for path in image.site.glob("aa*/*.py")} | {
        path.name for path in image.site.glob("aa*.py")
    }


@pytest.mark.parametrize(
    ("version", "command"), [("3", "undo"), ("3", "install"), ("1", "undo"), ("2", "undo")]
)
def test_recovery_keeps_what_pip_installed_after_the_kill(image, wheels, index, version, command):
    index.add("fresh", "1")
    kill_after_the_move(image, "aa==2", "fresh")
    image.pip("install", "--force-reinstall", wheels[version])
    result = image.pinsmith(command)
    assert (result.code, image.versions()) == (0, {"aa": version}), result.err
    assert (len(list(image.site.glob("aa-*"))), modules(image)) == (1, set(files_of_aa(version)))
    assert image.pinsmith("check", "--files").code == 0


@pytest.mark.parametrize("moves", [3, 8, 13, 18])
def test_recovery_keeps_uvs_work_wherever_the_kill_landed(image, wheels, moves):
    assert killed_at(moves, image, "install", *FAST, "aa==2")
    image.uv_install("--reinstall", wheels["2"])
    assert (image.pinsmith("undo").code, image.versions()) == (0, {"aa": "2"})
    assert (len(list(image.site.glob("aa-*"))), modules(image)) == (1, set(files_of_aa("2")))


def test_recovery_does_not_bring_back_what_pip_removed(image, wheels):
    kill_after_the_move(image, "aa==2")
    image.pip("uninstall", "--yes", "aa")
    assert (image.pinsmith("undo").code, image.versions(), modules(image)) == (0, {}, set())


def test_recovery_keeps_the_new_version_that_a_later_package_needs(image, wheels):
    kill_after_the_move(image, "aa==2")
    image.install("bb", "1", ["aa>=2"])
    result = image.pinsmith("undo")
    assert (result.code, image.versions()) == (0, {"aa": "2", "bb": "1"})
    assert "bb 1, which was installed later, needs aa>=2" in result.err


def test_recovery_saves_a_file_that_was_edited_after_the_kill(image, wheels):
    before = image.tree()
    kill_after_the_move(image, "aa==2")
    (image.site / "aa" / "__init__.py").unlink()
    (image.site / "aa" / "__init__.py").write_text("my_edit = True")
    assert (image.pinsmith("undo").code, image.tree()) == (0, before)
    assert (image.site / ".pinsmith" / "saved" / "aa" / "__init__.py").read_text() == "my_edit = True"


@pytest.mark.parametrize("theirs", ["V = 1", "V = 'headless'"])
def test_undo_leaves_a_file_that_a_later_package_ships_too(image, index, theirs):
    index.add("opencv", "1", files={"cv2/__init__.py": "V = 1", "cv2/gui.py": ""})
    assert image.pinsmith("install", *FAST, "opencv").code == 0
    image.install("headless", "1", files={"cv2/__init__.py": theirs})
    assert (image.pinsmith("undo").code, image.versions()) == (0, {"headless": "1"})
    assert [(path.name, path.read_text()) for path in (image.site / "cv2").iterdir()] == [
        ("__init__.py", theirs)
    ]


def test_undo_refuses_to_replace_a_later_packages_file(image, wheels):
    assert image.pinsmith("install", *FAST, "aa==2").code == 0
    image.install("twin", "2", files={"aa/__init__.py": "V = 2"})
    before = image.tree()
    result = image.pinsmith("undo")
    assert (result.code, image.tree()) == (1, before)
    assert "twin 2, which was installed later, has its own aa/__init__.py" in result.err


@pytest.mark.parametrize(
    ("line", "code"), [("aa>=2", 1), ("aa", 0), ("aa>=2; extra == 'more'", 0), ("aa>=2; os_name == 'nt'", 0)]
)
def test_undo_refuses_only_if_a_later_package_needs_the_new_version(image, wheels, line, code):
    assert image.pinsmith("install", *FAST, "aa==2").code == 0
    image.install("bb", "1", [line])
    result = image.pinsmith("undo")
    assert (result.code, image.versions()["aa"]) == (code, "2" if code else "1")
    assert ("bb 1" in result.err) == bool(code)


def test_undo_refuses_if_the_old_version_needs_what_was_changed_since(image, index):
    image.install("aa", "1", ["lib<2"]).install("lib", "1")
    index.add("aa", "2", ["lib"])
    assert image.pinsmith("install", *FAST, "aa==2").code == 0
    image.install("lib", "2")
    result = image.pinsmith("undo")
    assert (result.code, "aa 1 needs lib<2" in result.err) == (1, True)
    assert run(image.python, "-c", "import aa; print(aa.__version__)").out == "2\n"

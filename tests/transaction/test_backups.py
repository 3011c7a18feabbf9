"""The backup for `undo` outlives installs that change no package, Docker's layers, and a new release."""

import os
import shutil
from contextlib import contextmanager

import pytest

from tests.support.images import Image, run

FAST = ("--no-verify", "--no-compile")


@pytest.fixture
def upgraded(image, index):
    image.add("aa", "1").add("bb", "1")
    index.add("aa", "2")
    before = image.tree()
    assert image.pinsmith("install", *FAST, "aa==2").code == 0
    return before


@pytest.mark.parametrize("flags", [["bb"], ["--forget"], ["--ignore", "no-gpu"], ["bb", "--no-backup"]])
def test_an_install_that_changes_no_package_keeps_the_backup(image, upgraded, flags):
    assert image.pinsmith("install", *FAST, *flags).code == 0
    assert image.pinsmith("undo", "--json").changes == {"aa": ("2", "1")}
    assert (image.tree(), image.pinsmith("check").code) == (upgraded, 0)


def test_a_persisted_variable_is_undone_first_and_then_the_packages(image, upgraded, write):
    profile = write("p.toml", 'format = 1\n[env]\nSWITCH = "1"')
    assert image.pinsmith("install", *FAST, "--profile", profile, "--persist-env").code == 0
    show = "import os; print(os.environ.get('SWITCH'))"
    assert image.run(show).out == "1\n"
    assert image.pinsmith("undo", "--json").changes == {}
    assert (image.run(show).out, image.versions()["aa"]) == ("None\n", "2")
    assert (image.pinsmith("undo").code, image.tree()) == (0, upgraded)
    assert not (image.site / ".pinsmith").exists()


@pytest.fixture
def layer(tmp_path):
    """Call it to mount an image over all earlier layers, as each step of a Dockerfile does."""
    merged, lower = tmp_path / "merged", [tmp_path / "layer0"]
    merged.mkdir(), lower[0].mkdir()

    @contextmanager
    def mounted():
        upper, work = tmp_path / f"layer{len(lower)}", tmp_path / f"work{len(lower)}"
        upper.mkdir(), work.mkdir()
        options = f"lowerdir={':'.join(map(str, lower))},upperdir={upper},workdir={work},redirect_dir=off"
        if run("mount", "-t", "overlay", "-o", options, "overlay", merged).code:
            pytest.skip("mounting overlayfs needs root")
        try:
            yield Image(merged / "image", create=len(lower) == 1)
        finally:
            run("umount", "--lazy", merged)
            lower.insert(0, upper)

    return mounted


def as_real_folder(link):
    """Format 1 also allows a real folder in place of the link."""
    if link.is_symlink():
        folder = link.resolve()
        link.unlink()
        shutil.move(folder, link)


@pytest.mark.parametrize("is_real_folder", [False, True])
def test_every_command_works_in_a_later_docker_layer(layer, index, is_real_folder):
    for version in "23":
        index.add("aa", version)
    with layer() as image:
        image.add("aa", "1")
        assert image.pinsmith("install", *FAST, "aa==2").code == 0
        if is_real_folder:
            as_real_folder(image.site / ".pinsmith" / "last")
    with layer() as image:
        two = image.tree()
        assert image.pinsmith("run", "--install", *FAST, "aa==3", "--", "true").code == 0
        assert image.versions() == {"aa": "3"}
        if is_real_folder:
            as_real_folder(image.site / ".pinsmith" / "last")
    with layer() as image:
        assert (image.pinsmith("undo").code, image.tree()) == (0, two)
        assert os.listdir(image.site / ".pinsmith") == ["choices.json"]


def test_a_state_folder_that_is_a_link_loses_only_what_pinsmith_made(image, index, write, tmp_path):
    theirs = [write(f"elsewhere/{name}", "mine") for name in ("runs/a", "scratch-notebook/b", "lock")]
    (image.site / ".pinsmith").symlink_to(tmp_path / "elsewhere")
    index.add("aa", "1")
    assert image.pinsmith("install", *FAST, "aa").code == 0
    assert (image.pinsmith("undo").code, image.versions()) == (0, {})
    assert [path.read_text() for path in theirs] == ["mine"] * 3


@pytest.mark.parametrize("name", ["last", "open"])
def test_somebodys_folder_with_a_name_of_pinsmiths_is_refused(image, index, write, tmp_path, name):
    theirs = write(f"elsewhere/{name}/files/notes.txt", "mine")
    (image.site / ".pinsmith").symlink_to(tmp_path / "elsewhere")
    index.add("aa", "1")
    result = image.pinsmith("install", *FAST, "aa")
    assert (result.code, image.versions(), theirs.read_text()) == (3, {}, "mine")
    assert "in the way" in result.err

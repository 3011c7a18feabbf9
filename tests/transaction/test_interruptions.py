import os
import shutil
import signal
import threading
import time
import zipfile

import pytest

from pinsmith.transaction.state import uninterrupted
from tests.support import kills
from tests.support.images import Image, run
from tests.support.systems import copy_pinsmith
from tests.support.wheels import wheel_files

FAST = ("--no-verify", "--no-compile")


@pytest.mark.parametrize("way", kills.WAYS)
def test_a_signal_leaves_the_old_image_or_the_new_one(image, index, way):
    old, new = kills.prepare(image, index)
    left = [kills.stop_once(image, old, new, way, seed) for seed in (0, 1)]
    assert ("mixture" if way.startswith("kill") else "old") in left  # the signal did land inside the change


def test_a_failing_source_build_changes_nothing(image, index):
    image.add("lib", "1")
    index.add("lib", "2")
    index.add("app", "1", ["lib==2"], sdist=True, before_build="raise SystemExit('no compiler')")
    before = image.tree()
    result = image.pinsmith("install", "app")
    assert result.code == 3
    assert "Building app" in result.err and "no compiler" in result.err and "Traceback" not in result.err
    assert image.tree() == before
    assert not (image.site / ".pinsmith").exists()


def test_an_index_that_dies_mid_download_changes_nothing(image, index):
    image.add("lib", "1")
    index.add("lib", "2")
    index.add("app", "1", ["lib==2"], files={"app/data": os.urandom(300_000)})
    index.cut_off.add("app")
    before = image.tree()
    assert image.pinsmith("install", "app").code == 3
    assert image.tree() == before
    index.cut_off.clear()
    assert image.pinsmith("install", *FAST, "app").code == 0


@pytest.fixture
def small_disk(tmp_path):
    folder = tmp_path / "disk"
    folder.mkdir()
    if run("mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", folder).code:
        pytest.skip("mounting a small file system needs root")
    yield folder
    run("umount", "--lazy", folder)


@pytest.mark.parametrize("content", [os.urandom(3_000_000), bytes(3_000_000)], ids=["foreseen", "unforeseen"])
def test_a_full_disk_changes_nothing(small_disk, index, content):
    image = Image(small_disk / "image").add("app", "1")
    index.add("app", "2", files={"app/data": content})
    before = image.tree()
    result = image.pinsmith("install", "app==2")
    assert (result.code, image.tree()) == (3, before)
    assert "the disk is full" in result.err


def test_a_disk_that_fills_after_a_kill_does_not_stop_the_restore(small_disk, index):
    image = Image(small_disk / "image")
    old, _ = kills.prepare(image, index, count=100)
    assert image.pinsmith(*kills.INSTALL).code == 0
    (image.site / ".pinsmith" / "last").rename(image.site / ".pinsmith" / "open")
    run("sh", "-c", f"cat /dev/zero > {small_disk}/filler")
    assert (image.pinsmith("undo").code, image.tree()) == (0, old)


def test_a_restore_that_cannot_finish_exits_4_and_undo_finishes_it(image, index):
    image.add("app", "1", files={"app/old/a.py": ""})
    index.add("app", "2")
    before = image.tree()
    assert image.pinsmith("install", *FAST, "app==2").code == 0
    (image.site / "app" / "old").write_text("in the way")
    assert image.pinsmith("undo").code == 4
    assert image.pinsmith("check").code == 1
    (image.site / "app" / "old").unlink()
    assert (image.pinsmith("undo").code, image.tree()) == (0, before)


def test_failed_imports_put_the_image_back(image, index, write):
    profile = write("p.toml", 'format = 1\nimports = ["app"]\n[packages.app]\nversions = ">=2"')
    image.add("app", "1")
    index.add("app", "2", files={"app/__init__.py": "raise RuntimeError('cannot start')"})
    before = image.tree()
    result = image.pinsmith("install", "--profile", profile)
    assert (result.code, image.tree()) == (3, before)
    assert "cannot start" in result.err and "--no-verify" in result.err
    assert image.pinsmith("install", "--profile", profile, "--no-verify").code == 0


def test_a_cache_that_an_edit_elsewhere_damaged_is_not_installed_from(image, index, tmp_path):
    index.add("app", "1")
    Image(tmp_path / "other").uv_install("app")
    (cached,) = (tmp_path / "home" / ".cache" / "uv").glob("archive-*/*/app/__init__.py")
    cached.write_text("edited = True\n")
    assert image.pinsmith("install", *FAST, "app").code == 0
    assert image.run("import app; print(app.__version__)").out == "1\n"


def test_a_wheel_that_does_not_match_its_record_is_refused_unless_waived(image, index):
    with zipfile.ZipFile(index.add("app", "1"), "w") as wheel:
        for path, data in (wheel_files("app", "1") | {"app/__init__.py": b"other"}).items():
            wheel.writestr(path, data)
    before = image.tree()
    assert (image.pinsmith("install", *FAST, "app").code, image.tree()) == (3, before)
    assert image.pinsmith("install", *FAST, "--ignore", "damaged-package:app", "app").code == 0


def test_pinsmith_replaces_its_own_packaging_and_recovers_without_it(image, index):
    from uv import find_uv_bin

    copy_pinsmith(image.site)
    os.symlink(find_uv_bin(), os.environ["PATH"].split(os.pathsep)[0] + "/uv")
    sources = (image.site / "packaging").rglob("*.py")
    index.add("packaging", "99", files={str(p.relative_to(image.site)): p.read_bytes() for p in sources})
    before, own = image.tree(), (image.python, "-m", "pinsmith")

    assert run(*own, "install", "packaging==99").code == 0
    assert image.versions()["packaging"] == "99"

    # As a kill would leave it: the journal open, and the package gone.
    (image.site / ".pinsmith" / "last").rename(image.site / ".pinsmith" / "open")
    shutil.rmtree(image.site / "packaging")
    checked = run(*own, "check")
    assert checked.code == 1 and "pinsmith undo" in checked.err
    assert (run(*own, "undo").code, image.tree()) == (0, before)


def test_a_second_interrupt_waits_for_the_restore_even_beside_another_thread():
    spinner, finished = threading.Event(), []
    threading.Thread(target=spinner.wait).start()
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt), uninterrupted():
            os.kill(os.getpid(), signal.SIGINT)
            time.sleep(0.05)
            finished.append(True)
    finally:
        spinner.set()
        signal.signal(signal.SIGINT, previous)
    assert finished

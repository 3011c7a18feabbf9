import subprocess

from tests.support.images import PINSMITH, Image

FAST = ("--no-verify", "--no-compile")


def test_four_installs_into_one_new_venv_all_succeed(image, index, tmp_path):
    index.add("app", "1")
    command = [*PINSMITH, "install", "--python", image.python, *FAST, "--venv", "a/new", "app"]
    children = [subprocess.Popen(command, stdin=subprocess.DEVNULL) for _ in range(4)]
    assert [child.wait() for child in children] == [0] * 4
    assert Image(tmp_path / "a" / "new", create=False).versions() == {"app": "1"}


def test_a_failure_keeps_what_was_saved_in_the_folder_meanwhile(image, index, tmp_path):
    saved = tmp_path / "new" / "notes.txt"
    index.add("app", "1", sdist=True, before_build=f"open({str(saved)!r}, 'w').write('mine'); 1 / 0")
    assert image.pinsmith("install", "--venv", "new", "app").code == 3
    assert list(saved.parent.iterdir()) == [saved]

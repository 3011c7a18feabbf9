import os
import resource
import subprocess

import pytest

from pinsmith.base import atomic_write, folders


def test_a_file_with_two_names_keeps_its_text_if_there_is_no_room(write):
    path = write("requirements.txt", "old\n" * 10)
    os.link(path, "twin")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    try:
        with pytest.raises(OSError), atomic_write.atomic_write(path) as draft:
            draft.write_text("new\n" * 20)
            resource.setrlimit(resource.RLIMIT_FSIZE, (50, limits[1]))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_text() == "old\n" * 10


@pytest.mark.parametrize("text", ["short", "much longer than the old text"])
def test_a_file_with_two_names_gets_exactly_the_new_text(write, text):
    path = write("requirements.txt", "the old text")
    os.link(path, path.with_name("twin"))
    with atomic_write.atomic_write(path) as draft:
        draft.write_text(text)
    assert path.with_name("twin").read_text() == text


def test_nobody_waits_for_a_slow_deletion(monkeypatch):
    children, start = [], subprocess.Popen
    monkeypatch.setattr(
        subprocess, "Popen", lambda *_, **__: children.append(start(["sleep", "60"])) or children[0]
    )
    with folders.scratch():
        pass
    assert children[0].poll() is None
    children[0].kill()
    children[0].wait()


def test_a_scratch_folder_that_must_go_is_gone_at_the_end():
    with folders.scratch(must_go=True) as folder:
        os.mkdir(os.path.join(folder, "cache"))
    assert not os.path.exists(folder)

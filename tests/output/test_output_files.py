import json
import os
import stat
import subprocess
from pathlib import Path

import pytest

from tests.support.images import PINSMITH, pinsmith
from tests.support.wheels import build_wheel

PROBE = ("probe", "--from", "empty", "--output")


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_a_link_is_written_through_and_the_mode_stays(write, link):
    real = write("real.json", "old")
    real.chmod(0o600)
    link(real, "link.json")
    assert pinsmith(*PROBE, "link.json").code == 0
    assert (json.loads(real.read_text())["format"], stat.S_IMODE(real.stat().st_mode)) == (1, 0o600)
    assert os.path.samefile(real, "link.json")


def test_a_private_file_stays_private(write):
    real = write("real.json", "old")
    real.chmod(0o600)
    assert (pinsmith(*PROBE, real).code, stat.S_IMODE(real.stat().st_mode)) == (0, 0o600)


def test_a_pipe_is_written_into():
    os.mkfifo("pipe")
    reader = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    assert pinsmith(*PROBE, "pipe").code == 0
    assert json.loads(os.read(reader, 1 << 16))["format"] == 1
    os.close(reader)


def test_a_link_to_standard_output_appends_to_a_log(write):
    log = write("log", "earlier\n")
    os.symlink("/proc/self/fd/1", "stdout")  # what /dev/stdout is
    with log.open("a") as file:
        subprocess.run([*PINSMITH, *PROBE, "stdout"], stdout=file, check=True)
    assert json.loads(log.read_text().removeprefix("earlier\n"))["format"] == 1


def test_a_wheelhouse_refuses_to_overwrite_the_users_own_wheel(image, index):
    index.add("app", "1")
    mine = build_wheel("wheels", "app", "1", files={"app.py": "patched = True"})
    before = mine.read_bytes()
    result = image.pinsmith("lock", "app", "--wheelhouse", "wheels")
    assert (result.code, mine.read_bytes(), mine.name in result.err) == (2, before, True)
    assert not os.path.exists("pylock.toml")


def test_a_lock_on_standard_output_is_only_the_lock(image, index):
    image.add("app", "1"), index.add("app", "1")
    assert image.pinsmith("lock", "--output", "pylock.toml").code == 0
    result = image.pinsmith("lock", "--output", "/dev/stdout")
    assert (result.code, result.out) == (0, Path("pylock.toml").read_text())
    assert "Locked " in result.err


def test_a_lock_and_json_cannot_share_standard_output(image):
    result = image.pinsmith("lock", "--output", "/dev/stdout", "--json")
    assert result.code == 2 and "standard output" in result.json["error"]["message"]

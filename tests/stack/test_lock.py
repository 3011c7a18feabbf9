"""Locks, exports and differences, on the real image."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from uv import find_uv_bin

from pinsmith.knowledge import toml
from tests.support.images import PINSMITH, Image, pinsmith, run
from tests.support.stack import BROKEN, real_image

pytestmark = pytest.mark.stack
PROFILE = ("--profile", "unsloth-l4")
QUICK = ("--no-verify", "--no-compile")
NO_NETWORK = ("unshare", "--map-root-user", "--net")


@pytest.fixture(scope="module")
def repaired(tmp_path_factory):
    image = real_image(tmp_path_factory.mktemp("repaired") / "image", BROKEN)
    succeeds(image.pinsmith("install", *PROFILE, *QUICK))
    return image


def succeeds(result):
    assert result.code == 0, result.out + result.err
    return result


def frozen(image):
    return succeeds(run(find_uv_bin(), "pip", "freeze", "--python", image.python)).out


def test_the_lock_is_standard_and_makes_a_broken_copy_equal_to_the_repaired_image(repaired, tmp_path):
    succeeds(repaired.pinsmith("lock"))
    text = Path("pylock.toml").read_text()
    standard = pytest.importorskip("packaging.pylock")
    assert {each.name for each in standard.Pylock.from_dict(toml.parse(text, "")).packages} == set(
        repaired.versions()
    )
    assert tempfile.gettempdir() not in text and "/pinsmith-" not in text
    copy = real_image(tmp_path / "copy", BROKEN)
    result = succeeds(copy.pinsmith("install", "--lock", "pylock.toml", "--json", *QUICK))
    assert "torch" not in result.changes
    succeeds(copy.pinsmith("check", "--lock", "pylock.toml", "--gpu", "L4"))
    by_uv = Image(tmp_path / "by-uv").uv_install("-r", "pylock.toml")
    assert frozen(copy) == frozen(by_uv) == frozen(repaired)


def test_a_wheelhouse_needs_no_network_and_a_changed_wheel_is_refused(repaired, tmp_path, monkeypatch):
    if not shutil.which("unshare") or run(*NO_NETWORK, "true").code:
        pytest.skip("the network cannot be switched off here")
    succeeds(repaired.pinsmith("lock", "--wheelhouse", "wheels"))
    copy = real_image(tmp_path / "copy", BROKEN)
    monkeypatch.setenv("UV_NO_CONFIG", "1")  # it may name another folder of wheels
    command = (*NO_NETWORK, *PINSMITH, "install", "--python", copy.python, "--no-cache", *QUICK)
    command += ("--lock", "pylock.toml", "--wheelhouse", "wheels")
    (wheel,) = Path("wheels").glob("trl-*.whl")
    original, before = wheel.read_bytes(), frozen(copy)
    wheel.write_bytes(original + b"\0")
    assert (run(*command).code, frozen(copy)) == (3, before)
    wheel.write_bytes(original)
    succeeds(run(*command))
    shutil.rmtree("wheels")
    assert frozen(copy) == frozen(repaired)


@pytest.mark.parametrize("installer", ["uv", "pip"])
def test_the_exported_script_gives_the_list_that_install_gives(repaired, tmp_path, installer):
    copy = real_image(tmp_path / "copy", BROKEN)
    script = succeeds(copy.pinsmith("plan", *PROFILE, "--format", "sh", "--installer", installer)).out
    (tools := tmp_path / "tools").mkdir()
    if installer == "pip":
        succeeds(run(find_uv_bin(), "pip", "install", "--python", sys.executable, "--target", tools, "pip"))
    else:
        (tools / "uv").symlink_to(find_uv_bin())
    env = {"PATH": f"{copy.python.parent}{os.pathsep}{tools}", "PYTHONPATH": str(tools)}
    succeeds(run("/bin/sh", "-c", script, env=env | {"PIP_NO_COMPILE": "0"}))
    assert (next(copy.site.glob("trl-*.dist-info")) / "INSTALLER").read_text().strip() == installer
    assert frozen(copy) == frozen(repaired)


def test_probes_that_torchrun_starts_on_two_nodes_show_the_odd_one(repaired, tmp_path):
    nodes = [repaired, real_image(tmp_path / "odd", BROKEN)]
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    launch = (
        "--nnodes=2",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
        "--no-python",
    )
    children = [
        subprocess.Popen(
            [
                node.root / "bin" / "torchrun",
                *launch,
                f"--node-rank={rank}",
                *PINSMITH,
                "probe",
                "--python",
                node.python,
                "--output",
                "probes/",
            ]
        )
        for rank, node in enumerate(nodes)
    ]
    try:
        assert [child.wait(900) for child in children] == [0, 0]
    finally:
        for child in children:
            child.terminate()
    result = pinsmith("diff", "probes", "--json")
    usual, odd = result.json["groups"]
    assert (result.code, len(usual["images"])) == (1, 1)
    assert odd["images"] == [f"probes/{socket.gethostname()}-node1.json"]
    assert any(each["name"] == "torchvision" and each["trips"] for each in odd["changes"])

"""flash-attn and its like come as their makers' wheels. A loopback server stands in for GitHub."""

import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import pytest

from pinsmith.knowledge import torch, wheels
from tests.support.images import pinsmith
from tests.support.wheels import build_wheel

GPU = ("--gpu", "H100", "--driver", "580.82.07")
CP = "cp{}{}".format(*sys.version_info)
NEEDS_TORCH = "raise SystemExit('No module named torch')"


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture
def publish(tmp_path, index, monkeypatch):
    """Call it with a version and a label. As with the real wheels, METADATA has no label."""
    index.add("flash-attn", "2.8.3", sdist=True, before_build=NEEDS_TORCH, static=False)
    index.add("einops", "1")
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=tmp_path / "host"))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setenv("PINSMITH_WHEEL_HOST", f"http://127.0.0.1:{server.server_port}")

    def add(version, label, python=CP):
        folder = tmp_path / "host/Dao-AILab/flash-attention/releases/download" / f"v{version}"
        wheel = build_wheel(folder, "flash-attn", version, ["torch", "einops"])
        return wheel.rename(folder / f"flash_attn-{version}+{label}-{python}-{python}-linux_x86_64.whl").name

    yield add
    server.shutdown()
    server.server_close()


def planned_wheel(result):
    (url,) = [pin for step in result.json["steps"] for pin in step["packages"] if " @ " in pin]
    return unquote(url).rpartition("/")[2]


def plan_for_list(write, torch, *words, python="3.12", **more):
    listed = write("list.txt", f"torch=={torch}\n")
    return pinsmith("plan", "--json", "--from", listed, "--python-version", python, *GPU, *words, **more)


@pytest.mark.parametrize("asked", ["flash-attn", "app"])
def test_the_makers_wheel_is_installed_with_what_it_needs(image, index, publish, asked):
    image.add("torch", "2.8.0+cu128")
    index.add("app", "1", ["flash-attn"])
    publish("2.8.3", "cu12torch2.8cxx11abiTRUE")
    result = image.pinsmith("install", "--no-verify", *GPU, asked)
    assert result.code == 0, result.err
    assert {"flash-attn": "2.8.3", "einops": "1"}.items() <= image.versions().items()
    index.requests.clear()
    assert (image.pinsmith("plan", "--json", *GPU, asked).changes, index.requests) == ({}, [])


@pytest.mark.parametrize(
    ("torch", "asked", "version", "label"),
    [
        ("2.5.1+cu124", "flash-attn", "2.8.3", "cu12torch2.5cxx11abiFALSE"),
        ("2.6.0+cu126", "flash-attn", "2.8.3", "cu12torch2.6cxx11abiTRUE"),
        ("2.6.0+cu124", "flash-attn", "2.7.4.post1", "cu12torch2.6cxx11abiFALSE"),  # a rule knows why
        ("2.5.1+cu124", "flash-attn<2.8", "2.7.4.post1", "cu12torch2.5cxx11abiFALSE"),
        ("2.10.0+cu128", "flash-attn", "2.8.1", "cu12torch2.10cxx11abiTRUE"),
        ("2.10.0+cu130", "flash-attn", "2.8.3", "cu13torch2.10cxx11abiTRUE"),
    ],
)
def test_the_wheel_is_for_this_torch_cuda_abi_and_python(write, publish, torch, asked, version, label):
    publish("2.8.3", label, "cp312")
    expected = publish(version, label, "cp312")
    assert planned_wheel(plan_for_list(write, torch, asked)) == expected


def test_a_wheel_that_the_host_lacks_is_skipped(write, publish):
    expected = publish("2.7.4.post1", "cu12torch2.5cxx11abiFALSE", "cp312")
    assert planned_wheel(plan_for_list(write, "2.5.1+cu124", "flash-attn")) == expected


def test_a_host_that_is_down_does_not_turn_the_plan_to_source(write, publish, dead_url):
    result = plan_for_list(write, "2.8.0+cu128", "flash-attn", env={"PINSMITH_WHEEL_HOST": dead_url})
    assert planned_wheel(result).startswith("flash_attn-2.8.3+cu12torch2.8")
    assert "cannot be read now" in " ".join(result.json["notes"])


def test_with_no_wheel_the_plan_stands_and_names_the_nearest_torch(write, publish):
    result = plan_for_list(write, "2.11.0+cu128", "flash-attn", python="3.13")
    assert result.changes == {"flash-attn": (None, "2.8.3")}
    assert "The nearest torch that has one is 2.10, with flash-attn 2.8.1" in " ".join(result.json["notes"])
    assert any("flash-attn" in item["reason"] for item in result.json["skipped"])


def test_a_build_that_fails_names_the_nearest_torch(image, publish):
    result = image.add("torch", "2.11.0+cu128").pinsmith("install", *GPU, "flash-attn")
    assert result.code == 3 and "The nearest torch that has one" in result.err


def test_the_users_own_wheel_comes_first(write, index, publish):
    publish("2.8.3", "cu12torch2.8cxx11abiTRUE", "cp312")
    index.add("flash-attn", "2.8.3")
    assert plan_for_list(write, "2.8.0+cu128", "flash-attn").json["steps"][0]["packages"] == [
        "flash-attn==2.8.3"
    ]


def test_every_package_of_the_table_is_checked_against_torch():
    assert {release.package for release in wheels.load().releases} <= torch.load().companions.keys()

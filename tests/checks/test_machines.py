"""`check` on machines that are not one NVIDIA card with its own driver."""

import json
import os
import pwd

import pytest

from pinsmith.image import gpus, live
from tests.support.cases import findings, known
from tests.support.images import pinsmith

DISPLAY = "0, Quadro P400, GPU-aaa, 580.82.07, 2048, 6.1"
REAL = "1, NVIDIA GeForce RTX 5090, GPU-bbb, 580.82.07, 32607, 12.0"
ZERO_GPU = {"SPACES_ZERO_GPU": "true"}


def library(write, path, link):
    file = write(path, "")
    file.with_name(link).symlink_to(file)
    return file.with_name(link)


def stand_in_for_ldconfig(write, link):
    write("bin/ldconfig", f"#!/bin/sh\necho '\t{link.name} (libc6,x86-64) => {link}'\n").chmod(0o755)


@pytest.mark.parametrize(
    ("env", "expected"),
    [
        ({}, {("torch-gpu-architecture", "gpu"): "warning"}),
        ({"CUDA_VISIBLE_DEVICES": "0"}, {}),
        ({"CUDA_VISIBLE_DEVICES": "1"}, {("torch-gpu-architecture", "torch"): "error"}),
        ({"CUDA_VISIBLE_DEVICES": "1", "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}, {}),
        ({"CUDA_DEVICE_ORDER": "PCI_BUS_ID"}, {("torch-gpu-architecture", "torch"): "error"}),
    ],
)
def test_the_card_that_will_train_is_the_one_judged(image, nvidia_smi, env, expected):
    nvidia_smi(f"echo '{DISPLAY}'; echo '{REAL}'")
    assert image.add("torch", "2.10.0+cu128").pinsmith("check", "--json", env=env).findings == expected


def test_a_display_card_changes_neither_the_plan_nor_auto(image, nvidia_smi, write):
    nvidia_smi(f"echo '{DISPLAY}'; echo '{REAL}'")
    plan = image.add("torch", "2.10.0+cu128").pinsmith("plan", "--json")
    assert (plan.code, plan.changes) == (0, {})
    snapshot = image.pinsmith("probe", "--json").json
    assert snapshot["findings"][0]["fix"] == "set CUDA_VISIBLE_DEVICES=0"
    snapshot["hardware"]["gpus"].sort(key=lambda gpu: gpu["memory_mib"])  # as older snapshots have them
    saved = write("old.json", json.dumps(snapshot))
    assert "unsloth-blackwell" in pinsmith("probe", "--from", saved).out


def test_cuda_compat_is_seen_through_ldconfig(image, nvidia_smi, write):
    nvidia_smi("echo '0, NVIDIA H100, GPU-a, 550.54.15, 81559, 9.0'")
    stand_in_for_ldconfig(write, library(write, "compat/libcuda.so.580.65.06", "libcuda.so.1"))
    image.add("torch", "2.11.0+cu130")
    assert image.pinsmith("check", "--json").findings == {("torch-driver", "torch"): "warning"}
    own = library(write, "driver/libcuda.so.550.54.15", "libcuda.so.1")
    ahead = image.pinsmith("check", "--json", env={"LD_LIBRARY_PATH": str(own.parent)})
    assert ahead.findings == {("torch-driver", "torch"): "error"}


def test_wsl_keeps_nvidia_smi_off_the_path(write, monkeypatch):
    program = write("wsl/nvidia-smi", f"#!/bin/sh\necho '{REAL}'\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", "/nowhere")
    monkeypatch.setattr(gpus, "WSL_FOLDER", str(program.parent), raising=False)
    assert [gpu.capability for gpu in gpus.GpuQuery().result().gpus] == ["12.0"]


def test_a_driver_mismatch_fails_the_check_and_stops_no_install(image, index, nvidia_smi):
    nvidia_smi("echo 'Failed to initialize NVML: Driver/library version mismatch'; exit 18")
    index.add("app", "1")
    checked = image.add("torch", "2.10.0+cu128").pinsmith("check", "--json")
    assert (checked.code, checked.findings) == (1, {("driver-mismatch", "driver"): "error"})
    installed = image.pinsmith("install", "app", "--json", "--no-verify")
    assert installed.changes == {"app": (None, "1")} and "reboot" in " ".join(installed.json["notes"])


def test_zerogpu_is_judged_by_its_card_and_its_releases(image):
    image.add("torch", "2.6.0+cu124")
    assert "unsloth-blackwell" in image.pinsmith("probe", env=ZERO_GPU).out
    assert image.pinsmith("check", "--json", "--python-version", "3.11", env=ZERO_GPU).findings == {
        ("platform-torch", "torch"): "error",
        ("torch-gpu-architecture", "torch"): "error",
        ("platform-python", "python"): "warning",
    }


def test_a_cpu_torchvision_beside_a_cuda_torch_is_a_warning():
    image = {"torch==2.10.0+cu128": [], "torchvision==0.25.0+cpu": []}
    expected = {("torchvision-torch-build", "torchvision"): "warning"}
    assert findings(image, gpu="L4", driver="580") == expected
    assert findings(image, gpu="none") == {}


def test_a_vendors_torch_beside_an_nvidia_card_is_only_a_warning():
    assert findings({"torch==2.8.0+rocm6.4": []}, gpu="L4") == {("torch-other-device", "torch"): "warning"}
    assert findings({"torch==2.8.0a0+abc.nv25.6": []}, gpu="L4") == {}


@pytest.fixture
def toolkit(image, write):
    """The variables of an image with another CUDA 12 toolkit ahead of torch's cuBLAS."""
    image.add("torch", "2.10.0", cuda="12.8").add("nvidia-cublas-cu12", "12.8.4.1")
    folders = []
    for folder in ("cuda", "cuda-again"):
        library(write, f"{folder}/libcublas.so.12.5.3.2", "libcublas.so.12")
        folders.append(library(write, f"{folder}/libcublasLt.so.12.5.3.2", "libcublasLt.so.12").parent)
    return {"LD_LIBRARY_PATH": f"{folders[0]}:/driver:{folders[1]}"}


def test_a_toolkit_that_shadows_torch_is_fixed_by_its_variable(image, toolkit):
    assert image.pinsmith("plan", "--json", env=toolkit).json["env"] == {"LD_LIBRARY_PATH": "/driver"}
    assert image.pinsmith("run", "--", "printenv", "LD_LIBRARY_PATH", env=toolkit).out == "/driver\n"


def test_the_rebuild_of_torch_is_safe_from_a_toolkit(image, toolkit):
    (image.site / "torch-2.10.0.dist-info" / "WHEEL").write_text("Wheel-Version: 1.0\nBuild: 3\n")
    assert image.pinsmith("check", "--json", env=toolkit).findings == {}


def test_vllm_needs_its_runtime_on_the_loaders_path(image, write):
    image.add("torch", "2.11.0+cu128").add("vllm", "0.26.0").add("nvidia-cuda-runtime", "13.0.96")
    stand_in_for_ldconfig(write, library(write, "cuda/libcudart.so.12.8.90", "libcudart.so.12"))
    assert image.pinsmith("check", "--json").findings == {("vllm-built-for-cuda-13", "vllm"): "error"}
    stand_in_for_ldconfig(write, library(write, "cuda/libcudart.so.13.0.96", "libcudart.so.13"))
    assert image.pinsmith("check", "--json").findings == {("vllm-built-for-cuda-13", "vllm"): "warning"}


def test_vllms_own_cuda_12_wheel_passes(image):
    image.add("torch", "2.11.0+cu128").add("vllm", "0.26.0+cu129")
    assert image.pinsmith("check", "--json").findings == {}


@pytest.mark.parametrize(
    ("torch", "gpu", "runs"),
    [
        ("2.9.1+cu128", "T4G", False),
        ("2.8.0+cu129", "GH200", True),
        ("2.12.0+cu130", "8.7", False),
        ("2.12.0+cu132", "8.7", True),
    ],
)
def test_aarch64_builds_and_jetsons(image, write, torch, gpu, runs):
    snapshot = image.add("torch", torch).pinsmith("probe", "--json").json
    snapshot["python"]["markers"]["platform_machine"] = "aarch64"
    saved = write("arm.json", json.dumps(snapshot))
    result = pinsmith("check", "--json", "--from", saved, "--gpu", gpu, "--driver", "595")
    assert (result.json["ok"], result.json["skipped"]) == (runs, [])


def test_the_tables_know_these_machines():
    machines = known(False).machines
    names = ["B300", "NVIDIA H20", "A800-SXM4-80GB", "NVIDIA RTX A4000", "A2", "A16", "T4G"]
    capabilities = [machines.gpus_named(name)[0].capability for name in names]
    assert capabilities == ["10.3", "9.0", "8.0", "8.6", "8.6", "8.6", "7.5"]
    assert machines.gpus_named("cpu-xl") == machines.gpus_named("cpu-performance") == ()


def test_no_home_is_not_a_folder_named_tilde(monkeypatch):
    monkeypatch.delenv("HOME")
    monkeypatch.setattr(os, "getuid", lambda: max(user.pw_uid for user in pwd.getpwall()) + 1)
    assert live.examine_host(True).unwritable == {"home": "", "cache": ""}

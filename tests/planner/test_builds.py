"""Which wheel of torch a plan takes, where a scenario file cannot describe the index or the machine."""

import json

import pytest

from tests.support.images import pinsmith

GPU = ("--gpu", "H100", "--driver", "580.82.07")


def test_the_fixed_wheel_of_the_default_index_is_preferred(image, index, torch_index):
    torch_index.add("torch", "2.10.0+cu128")
    first = index.add("torch", "2.10.0", cuda="12.8")
    rebuild = first.with_name("torch-2.10.0-3-py3-none-any.whl")
    rebuild.write_bytes(first.read_bytes())
    index.files["torch"][rebuild.name] = "2026-01-02"
    result = image.pinsmith("install", "--json", "--no-verify", *GPU, "torch==2.10.0")
    assert result.changes == {"torch": (None, "2.10.0")}
    assert any(rebuild.name in path for path in index.requests)


@pytest.fixture
def plan_on_aarch64(image, write):
    def plan(*requirements):
        snapshot = image.pinsmith("probe", "--json").json
        snapshot["python"]["markers"]["platform_machine"] = "aarch64"
        return pinsmith(
            "plan", "--json", "--from", write("arm.json", json.dumps(snapshot)), *GPU, *requirements
        )

    return plan


def test_aarch64s_default_torch_is_not_taken_for_a_cuda_build(index, torch_index, plan_on_aarch64):
    index.add("torch", "2.10.0")
    torch_index.stop()
    result = plan_on_aarch64("torch==2.10.0")
    assert result.code == 3 and "lacks torch==2.10.0+cu128" in result.json["error"]["message"]


def test_aarch64s_cuda_torchvision_has_no_label(image, index, torch_index, plan_on_aarch64):
    image.add("torch", "2.9.1+cu128")
    index.add("torchvision", "0.24.1", ["torch==2.9.1"])
    torch_index.add("torchvision", "0.24.1", ["torch==2.9.1"])
    (step,) = plan_on_aarch64("torchvision").json["steps"]
    assert (step["packages"], step["index"]) == (["torchvision==0.24.1"], torch_index.url)


@pytest.mark.parametrize("older", ["0.19.1", None])
def test_vllm_is_taken_in_a_release_for_torchs_cuda_or_not_at_all(image, index, older):
    image.add("torch", "2.11.0+cu128")
    index.add("vllm", "0.26.0", ["torch"])
    if older:
        index.add("vllm", older, ["torch"])
    result = image.pinsmith("plan", "--json", *GPU, "vllm")
    if older:
        assert result.changes == {"vllm": (None, older)}
    else:
        assert result.code == 1 and "CUDA 13" in " ".join(result.json["error"].values())


@pytest.mark.parametrize(("driver", "code"), [("580.82.07", 0), ("570.86.15", 1)])
def test_vllm_for_another_cuda_gets_its_runtime_on_the_loaders_path(image, index, write, driver, code):
    write("bin/ldconfig", "#!/bin/sh\n").chmod(0o755)  # the system has no CUDA
    image.add("torch", "2.11.0+cu128")
    index.add("vllm", "0.26.0", ["torch", "nvidia-cuda-runtime"])
    index.add("nvidia-cuda-runtime", "13.0.96")
    machine, env = ("--gpu", "H100", "--driver", driver), {"LD_LIBRARY_PATH": "/driver"}
    result = image.pinsmith("install", "--json", "--no-verify", *machine, "vllm", env=env)
    assert result.code == code
    if code == 0:
        path = f"/driver:{image.site}/nvidia/cu13/lib"
        assert result.json["env"] == {"LD_LIBRARY_PATH": path}
        assert image.pinsmith("check", *machine, env=env).code == 1
        assert (
            image.pinsmith("run", *machine, "--", "printenv", "LD_LIBRARY_PATH", env=env).out == path + "\n"
        )


@pytest.mark.parametrize(("day", "taken"), [("2026-06-20", "0.18.0"), ("2025-06-20", "0.19.0")])
def test_a_working_torchcodec_stays_unless_that_costs_a_recent_release(image, index, dead_url, day, taken):
    image.add("torch", "2.11.0+cu128").add("torchcodec", "0.11.0+cu128")
    index.add("torchcodec", "0.14.0")
    index.add("sglang", "0.18.0", ["torch"], date=day)
    index.add("sglang", "0.19.0", ["torch", "torchcodec>=0.14"], date="2026-07-01")
    result = image.pinsmith("plan", "--json", *GPU, "--torch-index", dead_url, "sglang")
    assert result.changes["sglang"] == (None, taken)
    broken = [finding["id"] for finding in result.json["warnings"]]
    assert broken == ["torchcodec-torch-build"] * ("torchcodec" in result.changes)
    assert ("torchcodec" in result.changes) == (taken == "0.19.0")


def test_auto_takes_no_nvidia_profile_and_no_cpu_one_for_another_vendor(image):
    assert "would choose trl" in image.add("torch", "2.8.0+rocm6.4").pinsmith("probe").out

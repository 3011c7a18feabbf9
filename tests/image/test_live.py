import json
import subprocess
import sys

import pytest

from pinsmith.base.text import normalise
from pinsmith.image import gpus
from tests.support.images import PINSMITH, pinsmith

L4 = "0, NVIDIA L4, GPU-aaa, 555.42.06, 23034, 8.9"
T4 = "1, Tesla T4, GPU-bbb, 555.42.06, 15360, 7.5"


def probe(image, **more):
    result = image.pinsmith("probe", "--json", **more)
    assert result.code == 0, result.err
    return result.json


def test_the_probe_sees_what_pip_sees(monkeypatch):
    monkeypatch.setenv("PIPAPI_PYTHON_LOCATION", sys.executable)
    import pip_api

    ours = {name: row["version"] for name, row in pinsmith("probe", "--json").json["packages"].items()}
    assert ours == {
        normalise(name): str(each.version) for name, each in pip_api.installed_distributions().items()
    }


def test_torchs_build_is_read_without_importing_it(image):
    image.add("torch", "2.10.0", cuda="12.8", files={"torch/__init__.py": "raise SystemExit('imported')"})
    assert probe(image)["packages"]["torch"]["build"] == {
        "label": "cu128",
        "cuda": "12.8",
        "hip": None,
        "torch": None,
    }


def test_a_saved_snapshot_gives_the_same_findings_and_the_same_snapshot(image, write):
    image.add("torch", "2.10.0", cuda="12.8").add("torchvision", "0.26.0", ["torch==2.11.0"]).add(
        "trl", "1", ["gone"]
    )
    live = probe(image)
    saved = pinsmith("probe", "--json", "--from", write("image.json", json.dumps(live))).json
    assert live["findings"] and saved | {"origin": None} == live


def test_the_copy_that_wins_on_sys_path_is_the_one_reported(image, tmp_path):
    image.add("trl", "1").add("trl", "2", site=tmp_path / "ahead")
    found = probe(image, env={"PYTHONPATH": str(tmp_path / "ahead")})
    assert (found["packages"]["trl"]["version"], found["hidden"][0]["version"]) == ("2", "1")
    assert [(f["id"], f["severity"]) for f in found["findings"]] == [("shadowed-package", "warning")]


def test_egg_info_requirements_count_and_a_noisy_pth_file_does_no_harm(image):
    (image.site / "noise.pth").write_text("import sys; print('hello', end='')\n")
    (image.site / "old-1.0.egg-info").mkdir()
    (image.site / "old-1.0.egg-info" / "PKG-INFO").write_text("Name: old\nVersion: 1.0\n")
    (image.site / "old-1.0.egg-info" / "requires.txt").write_text(
        "a\n\n[:sys_platform == 'linux']\nb\n\n[dev]\nc\n"
    )
    assert [finding["subjects"][0] for finding in probe(image)["findings"]] == ["a", "b"]


def test_only_named_variables_are_recorded_and_no_secret_is(image):
    image.add("app", "1")
    origin = {
        "url": "https://me:hunter2222@example.invalid/app.git",
        "vcs_info": {"vcs": "git", "commit_id": "abc"},
    }
    (image.site / "app-1.dist-info" / "direct_url.json").write_text(json.dumps(origin))
    env = {
        "HF_TOKEN": "short",
        "UNRELATED": "private-value",
        "HF_HOME": "https://me:hunter2222@example.invalid",
    }
    found = probe(image, env=env)
    assert (found["env"]["HF_TOKEN"], found["env"]["HF_HUB_OFFLINE"]) == ("(set)", None)
    assert "hunter2222" not in json.dumps(found) and "private-value" not in json.dumps(found)


@pytest.mark.parametrize(
    ("env", "platform"),
    [
        ({"SPACE_ID": "me/space"}, "spaces"),
        ({"SPACE_ID": "me/space", "SPACES_ZERO_GPU": "true"}, "zerogpu"),
        ({"COLAB_RELEASE_TAG": "x"}, "colab"),
        ({"COLAB_RELEASE_TAG": "x", "KAGGLE_KERNEL_RUN_TYPE": "Batch"}, "kaggle"),
        ({"RUNPOD_POD_ID": "x", "NVIDIA_PYTORCH_VERSION": "25.06"}, "runpod"),
        ({"NVIDIA_PYTORCH_VERSION": "25.06"}, "ngc"),
        ({"JOB_ID": "1", "ACCELERATOR": "l4x1"}, "jobs"),
        ({"JOB_ID": "1"}, None),
    ],
)
def test_platforms(image, env, platform):
    assert probe(image, env=env)["platform"] == platform


@pytest.mark.parametrize(
    ("visible", "names"),
    [
        (None, ["NVIDIA L4", "Tesla T4"]),
        ("1", ["Tesla T4"]),
        ("GPU-bb,7,0", ["Tesla T4"]),
        ("", []),
        ("-1", []),
        ("0,0", []),
    ],
)
def test_gpus_as_cuda_would_see_them(nvidia_smi, monkeypatch, visible, names):
    nvidia_smi(f"echo '{L4}'; echo '{T4}'")
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    hardware = gpus.GpuQuery().result()
    assert ([gpu.name for gpu in hardware.gpus], hardware.driver) == (names, "555.42.06")


def test_an_old_driver_without_compute_cap_still_yields_one(image, nvidia_smi):
    reject = "echo 'Field \"compute_cap\" is not a valid field to query.'; exit 2"
    nvidia_smi(f"case $1 in *compute_cap*) {reject};; *) echo '0, Tesla T4, GPU-a, 470.82.01, [N/A]';; esac")
    assert probe(image)["hardware"]["gpus"] == [{"name": "Tesla T4", "capability": "7.5", "memory_mib": None}]


@pytest.mark.parametrize(
    ("script", "found", "detail"),
    [
        ("exec sleep 60", None, "did not answer"),
        ("echo 'Failed to initialize NVML: Unknown Error'; exit 255", None, "NVML"),
        ('echo "couldn\'t communicate with the NVIDIA driver"; exit 9', (), "communicate"),
    ],
)
def test_a_failing_nvidia_smi_is_a_fact(nvidia_smi, monkeypatch, script, found, detail):
    nvidia_smi(script)
    monkeypatch.setattr(gpus, "TIMEOUT", 1 if "sleep" in script else 60)
    hardware = gpus.GpuQuery().result()
    assert hardware.gpus == found and detail in hardware.detail


def test_the_host_is_examined(image, nvidia_smi, tmp_path, write):
    nvidia_smi(f"echo '{L4}'")
    image.add("torch", "2.10.0+cu128").add("triton", "3.6.0").add("bitsandbytes", "0.49.2")
    image.add("nvidia-cublas-cu12", "12.8.4.1")
    library = write("cuda/lib64/libcublasLt.so.12.9.1.4", "")
    library.with_name("libcublasLt.so.12").symlink_to(library)
    env = {
        "PATH": str(tmp_path / "bin"),
        "HF_HOME": str(write("a-file", "") / "cache"),
        "BNB_CUDA_VERSION": "121",
        "LD_LIBRARY_PATH": f"{library.parent}:/usr/local/nvidia/lib",
    }
    fixes = {
        each["id"]: each["fix"] for each in probe(image, env=env)["findings"] if each["severity"] == "warning"
    }
    assert "apt-get install -y gcc" in fixes["no-c-compiler"]
    assert fixes["unwritable-cache"].startswith("ENV HF_HOME=")
    assert "unset BNB_CUDA_VERSION" in fixes["bitsandbytes-cuda-variable"]
    assert fixes["cuda-toolkit-shadows-torch"] == 'ENV LD_LIBRARY_PATH="/usr/local/nvidia/lib"'


def test_the_gate_imports_nothing_heavy(image):
    command = [PINSMITH[0], "-X", "importtime", *PINSMITH[1:], "run", "--python", image.python, "--", "true"]
    imported = {
        line.split("|")[-1].strip()
        for line in subprocess.run(command, capture_output=True, text=True).stderr.splitlines()
    }
    assert "pinsmith.checks.gate" in imported
    assert imported.isdisjoint({"rich", "requests", "uv", "pinsmith.planner"})

import pytest

from pinsmith.checks.gate import check
from tests.support.cases import case, findings


@pytest.mark.parametrize(
    ("torch", "gpu", "driver", "expected"),
    [
        ("2.10.0+cu128", "L4", "555.42.06", None),  # a "CUDA 12.5" driver
        ("2.10.0+cu128", "L4", "525.60.13", None),
        ("2.10.0+cu128", "L4", "520.61.05", "torch-driver"),
        ("2.11.0", "L4", "575.57.08", "torch-driver"),  # PyPI's is cu130
        ("2.11.0+cu130", "GB10", "580", None),
        ("2.10.0+cu128", "V100", "580.1", None),
        ("2.11.0+cu128", "V100", "580.1", "torch-gpu-architecture"),
        ("2.10.0+cu128", "Tesla P100-PCIE-16GB", "580.1", "torch-gpu-architecture"),
        ("2.6.0+cu124", "RTX 5090", "580.1", "torch-gpu-architecture"),
        ("2.6.0+cpu", "t4-small", None, "torch-cpu-only"),
        ("2.6.0+cpu", "none", None, None),
        ("2.11.0+cu130", "none", "470.1", None),
    ],
)
def test_a_build_against_a_gpu_and_a_driver(torch, gpu, driver, expected):
    found = findings({f"torch=={torch}": []}, gpu=gpu, driver=driver)
    assert found == ({(expected, "torch"): "error"} if expected else {})


def test_the_fix_is_the_nearest_build_that_runs():
    (finding,) = check(case({"torch==2.5.1+cu121": []}, gpu="12.0", driver="575.1")).findings
    assert finding.fix == "install torch==2.7.0+cu128"


def test_what_is_not_known_is_skipped_not_passed():
    report = check(case({"torch==2.8.0a0+abc.nv25.6": [], "torchvision==0.22.0a0": []}))
    assert not report.findings
    assert {"torch-gpu", "torchvision-torch-pair"} <= {item.check for item in report.skipped}


def test_a_gpu_profile_needs_a_gpu_except_where_it_comes_on_demand(write):
    profile = write("p.toml", 'format = 1\ngpu = "L4"')
    assert findings({}, profile=profile, gpu="none") == {("no-gpu", "gpu"): "error"}
    assert findings({}, profile=profile, gpu="none", platform="zerogpu") == {("no-gpu", "gpu"): "note"}


@pytest.mark.parametrize(
    ("torch", "companion", "expected"),
    [
        ("2.10.0+cu128", "torchvision==0.25.0+cu126", {}),
        ("2.10.0+cu128", "torchvision==0.25.0+cu130", {("torchvision-torch-build", "torchvision"): "error"}),
        ("2.10.0+cpu", "torchvision==0.25.0", {("torchvision-torch-build", "torchvision"): "error"}),
        ("2.9.1+cu128", "torchvision==0.24.0", {("torchvision-torch-pair", "torchvision"): "error"}),
        ("2.15.0", "torchvision==0.29.2", {}),
        ("2.11.0+cu126", "torchaudio==2.11.0+cu128", {("torchaudio-torch-build", "torchaudio"): "warning"}),
        ("2.14.0+cu130", "torchaudio==2.11.1", {}),
        ("2.11.0+cu130", "torchcodec==0.10.0", {("torchcodec-torch-pair", "torchcodec"): "warning"}),
        ("2.8.0+cu128", "flash-attn==2.8.3+cu12torch2.8", {}),
        (
            "2.9.0+cu128",
            "flash-attn==2.8.3+cu12torch2.8",
            {("flash-attn-torch-pair", "flash-attn"): "warning"},
        ),
    ],
)
def test_companions(torch, companion, expected):
    assert findings({f"torch=={torch}": [], companion: []}) == expected


def test_a_companion_is_an_error_once_the_job_imports_it():
    image = {"torch==2.10.0": [], "torchaudio==2.11.0": []}
    assert set(findings(image | {"transformers==5.11.0": []}).values()) == {"warning"}
    assert set(findings(image | {"transformers==5.12.0": []}).values()) == {"error"}


def test_one_cause_gives_one_finding():
    image = {"torch==2.10.0": [], "torchvision==0.26.0": ["torch==2.11.0"]}
    assert findings(image) == {("torchvision-torch-pair", "torchvision"): "error"}

"""Which failed steps undo an install."""

import os
import shutil

import pytest

from tests.deep.test_deep import skipped

L4 = "echo '0, NVIDIA L4, GPU-1, 555.42.06, 23034, 8.9'"
TORCH = """
float16 = None
class cuda:
    def init(): {init}
class Tensor:
    def __init__(self, total): self.total = total
    __matmul__ = sum = lambda self, *_: self
    item = lambda self: self.total
ones = lambda size, *_, **__: Tensor(size**3)
zeros = lambda size, **_: Tensor(size)
"""
NO_COMPILER = "Failed to find C compiler. Please specify via CC environment variable."
NO_HEADER = "main.c:5:10: fatal error: Python.h: No such file or directory"
NEW_CARD = "ptxas fatal   : Value 'sm_110a' is not defined for option 'gpu-name'"
NO_DEVICE = "raise RuntimeError('CUDA error: system not yet initialized')"


def torch(init="pass"):
    return {"torch/__init__.py": TORCH.format(init=init)}


def triton(error=None):
    body = f"raise RuntimeError({error!r})" if error else "return {(1,): lambda out: None}"
    return {"triton/__init__.py": f"def jit(function):\n    {body}\n", "triton/language.py": ""}


@pytest.fixture
def gpu_image(image, index, nvidia_smi):
    nvidia_smi(L4)
    index.add("extra", "1.0")
    return image.add("torch", "2.10.0+cu128", ["triton"], files=torch())


@pytest.fixture
def job(write):
    return lambda *imports: ("--profile", write("job.toml", f"format = 1\nimports = {list(imports)!r}\n"))


@pytest.mark.parametrize(
    ("error", "fix"), [(NO_COMPILER, "gcc"), (NO_HEADER, "-dev"), (NEW_CARD, "TRITON_PTXAS_PATH")]
)
@pytest.mark.parametrize("had_triton", [True, False])
def test_a_fault_of_the_host_is_reported_and_the_install_stays(gpu_image, index, error, fix, had_triton):
    index.add("triton", "3.6.0", files=triton(error))
    if had_triton:
        gpu_image.add("triton", "3.6.0", files=triton(error))
    result = gpu_image.pinsmith("install", "extra")
    assert (result.code, "extra" in gpu_image.versions()) == (0, True)
    assert fix in result.out
    assert "no problems" not in result.out


def test_a_missing_compiler_is_one_finding_and_needs_no_second_install(gpu_image, tmp_path):
    gpu_image.add("triton", "3.6.0", files=triton(NO_COMPILER))
    os.symlink(shutil.which("sh"), "bin/sh")
    result = gpu_image.pinsmith("install", "extra", "--json", env={"PATH": str(tmp_path / "bin"), "CC": ""})
    (finding,) = [each for each in result.json["findings"] if each["id"] == "no-c-compiler"]
    assert (result.code, finding["severity"], "Seen here" in finding["message"]) == (0, "warning", True)
    assert result.err.count("Applying") == 1


def test_a_step_that_passed_before_undoes_the_install_whatever_its_error_says(gpu_image, index):
    gpu_image.add("triton", "3.6.0", files=triton())
    index.add("triton", "3.7.0", files=triton(NEW_CARD))
    before = gpu_image.tree()
    assert gpu_image.pinsmith("install", "triton==3.7.0").code == 3
    assert gpu_image.tree() == before


def test_cuda_that_did_not_start_before_is_reported(gpu_image):
    gpu_image.add("torch", "2.10.0+cu128", files=torch(NO_DEVICE))
    result = gpu_image.pinsmith("install", "extra", "--json")
    assert (result.code, result.findings["device-fails", "torch"]) == (0, "warning")
    assert "torch-kernel" in skipped(result)


def test_an_install_that_stops_cuda_from_starting_is_undone(gpu_image, index):
    gpu_image.add("torch", "2.10.0+cu128", ["runtime"], files=torch("import runtime")).add("runtime", "1.0")
    index.add("runtime", "2.0", files={"runtime/__init__.py": NO_DEVICE})
    assert gpu_image.pinsmith("install", "runtime==2.0").code == 3
    assert gpu_image.versions()["runtime"] == "1.0"


@pytest.mark.parametrize("code", ["raise ValueError('old')", "import ctypes; ctypes.string_at(0)"])
def test_an_import_that_failed_before_is_reported_and_the_install_can_be_undone(image, index, job, code):
    index.add("extra", "1.0")
    before = image.add("old", "1.0", files={"old.py": code}).tree()
    result = image.pinsmith("install", "extra", "--json", *job("old"))
    (warning,) = result.json["findings"]
    assert (result.code, warning["subjects"], "extra" in image.versions()) == (0, ["old"], True)
    assert "It failed before too" in warning["message"]
    assert (image.pinsmith("undo").code, image.tree()) == (0, before)


def test_an_old_fault_that_another_hid_does_not_undo_the_install(image, index, job):
    index.add("extra", "1.0")
    image.add("old", "1.0", files={"old.py": "import extra\nraise ValueError('behind it')"})
    assert image.pinsmith("install", "extra", *job("old")).code == 0


@pytest.mark.parametrize("imports", [("old", "aa"), ("aa",)])
def test_an_old_fault_does_not_excuse_a_new_one(image, index, job, imports):
    image.add("old", "1.0", files={"old.py": "raise ValueError('same words')"}).add("aa", "1.0")
    index.add("aa", "2.0", files={"aa/__init__.py": "import old"})
    assert image.pinsmith("install", "aa==2.0", *job(*imports)).code == 3
    assert image.versions()["aa"] == "1.0"


def test_a_new_package_that_does_not_import_is_taken_out_again(image, index, job):
    index.add("aa", "2.0", files={"aa/__init__.py": "raise ValueError('new')"})
    assert (image.pinsmith("install", "aa", *job("aa")).code, image.versions()) == (3, {})


def test_run_reports_a_fault_of_the_host_and_starts_its_command(gpu_image):
    gpu_image.add("triton", "3.6.0", files=triton(NO_COMPILER))
    result = gpu_image.pinsmith("run", "--install", "extra", "--", "echo", "started")
    assert (result.code, result.out) == (0, "started\n")
    assert "gcc" in result.err
    assert "no problems" not in result.err


def test_cuda_kernels_are_skipped_for_builds_that_have_none(gpu_image):
    gpu_image.add("triton", "3.6.0", files=triton()).add("torchvision", "0.25.0+cpu")
    assert "CPU build" in skipped(gpu_image.pinsmith("check", "--deep", "--json"))["torchvision-kernel"]


def test_cuda_is_not_started_for_another_vendors_torch(image, nvidia_smi):
    nvidia_smi(L4)
    result = image.add("torch", "2.10.0+xpu", files=torch(NO_DEVICE)).pinsmith("check", "--deep", "--json")
    assert (result.code, "torch is built for" in skipped(result)["gpu"]) == (0, True)

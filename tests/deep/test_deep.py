import os
import signal
import subprocess

import pytest

from pinsmith.deep import deep_check
from pinsmith.knowledge import step_table
from pinsmith.session.context import load_context
from pinsmith.session.options import Options
from tests.support.images import PINSMITH, pinsmith

TORCH = """
float16 = None
class cuda:
    def init(): {init}
class Tensor:
    __matmul__ = sum = lambda self, *_: self
    item = lambda self: 8
def ones(*shape, device=None, dtype=None):
    if device:
        raise RuntimeError("bad kernel")
    return Tensor()
"""


@pytest.fixture
def profile(write):
    def make(*imports, more=""):
        return str(write("job.toml", f"format = 1\nimports = {list(imports)!r}\n{more}"))

    return make


def problems(result):
    return [(f["id"], f["subjects"]) for f in result.json["findings"] if f["severity"] != "note"]


def skipped(result):
    return {item["check"]: item["reason"] for item in result.json["skipped"]}


def verify(image, **options):
    context = load_context(Options(python=str(image.python), **options))
    return deep_check.verification(context.case, context.has_gpu_now(), {}).report


def test_imports_run_in_order_with_the_profiles_variables_and_leave_nothing(image, profile, tmp_path):
    image.add("one", "1.0", files={"one.py": "import os; os.environ['MODE']; open('litter', 'w')\n"})
    image.add("two", "1.0", files={"two.py": "import sys; sys.modules['one']; Thing = 1\n"})
    path = profile("one", "two:Thing", more='[env]\nMODE = "on"')
    before = sorted(tmp_path.iterdir())
    result = image.pinsmith("check", "--deep", "--json", "--profile", path)
    assert (result.code, result.findings["imports-passed", "one"]) == (0, "note")
    assert (sorted(tmp_path.iterdir()), os.listdir("temp")) == (before, [])


def test_one_cause_behind_several_imports_is_one_finding(image, profile):
    image.add("base", "2.0").add("asker", "1.0", files={"asker.py": "from base import gone\n"})
    image.add("outer", "1.0", files={"outer.py": "import asker\n"}).add("sound", "1.0")
    result = image.pinsmith("check", "--deep", "--json", "--profile", profile("outer", "asker", "sound"))
    assert (result.code, problems(result)) == (1, [("missing-name", ["asker", "base"])])
    assert "import outer" in skipped(result)["import asker"]
    assert ("imports-passed", "sound") in result.findings


def test_what_the_gate_foresaw_gains_the_evidence_and_is_not_repeated(image):
    fails = "raise RuntimeError('operator torchvision::nms does not exist')\n"
    image.add("torch", "2.10.0+cu128").add("torchvision", "0.26.0", files={"torchvision/__init__.py": fails})
    image.add("transformers", "4.57.6", files={"transformers.py": "import torchvision\n"})
    result = image.pinsmith("check", "--deep", "--json", "--no-rules")
    assert problems(result) == [("torchvision-torch-pair", ["torchvision", "torch"])]
    assert "Seen here" in result.json["findings"][0]["message"]


@pytest.mark.parametrize(
    ("code", "id"),
    [
        ("import ctypes; ctypes.string_at(0)", "crash"),
        ("import os; os._exit(0)", "crash"),
        ("while True: pass", "hang"),
    ],
)
def test_a_crash_or_a_hang_is_a_finding(image, profile, code, id):
    image.add("native", "1.0", files={"native.py": code}).add("later", "1.0")
    env = {deep_check.TIMEOUT: "3"} if id == "hang" else {}
    result = image.pinsmith("check", "--deep", "--json", "--profile", profile("native", "later"), env=env)
    assert (result.code, problems(result)) == (1, [(id, ["native"])])
    assert "import later" in skipped(result)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_the_child_does_not_outlive_pinsmith(image, profile, tmp_path, number):
    os.mkfifo("alive")
    code = f"import time; pipe = open({str(tmp_path / 'alive')!r}, 'w'); time.sleep(600)"
    image.add("slow", "1.0", files={"slow.py": code})
    parent = subprocess.Popen(
        [*PINSMITH, "check", "--deep", "--python", image.python, "--profile", profile("slow")]
    )
    with open("alive") as pipe:
        parent.send_signal(number)
        assert pipe.read() == ""  # which returns only when the child is gone
    assert parent.wait() != 0


def test_what_needs_an_absent_gpu_is_skipped_though_one_is_stated(image, profile):
    image.add("torch", "2.10.0+cu128").add("unsloth-zoo", "2026.4.9")
    image.add("unsloth", "2026.4.8", files={"unsloth.py": "raise NotImplementedError"})
    image.add(
        "engine", "1.0", files={"engine.py": "raise ImportError('libcuda.so.1: cannot open shared object')"}
    )
    report = verify(image, gpu="L4", profile=profile("unsloth", "engine"))
    reasons = {item.check: item.reason for item in report.skipped}
    assert report.ok
    assert all("needs a GPU" in reasons[name] for name in ("import unsloth", "import engine", "torch-kernel"))


@pytest.mark.parametrize(("init", "code"), [("pass", 1), ("raise RuntimeError('no device')", 0)])
def test_a_kernel_is_run_only_if_torch_reaches_the_gpu(image, nvidia_smi, init, code):
    nvidia_smi("echo '0, NVIDIA L4, GPU-1, 555.42.06, 23034, 8.9'")
    image.add("torch", "2.10.0+cu128", files={"torch/__init__.py": TORCH.format(init=init)})
    result = image.pinsmith("check", "--deep", "--json")
    assert (result.code, "bad kernel" in result.out, "torch-kernel" in skipped(result)) == (
        code,
        code,
        not code,
    )


def test_an_empty_stand_in_fails_no_install_unless_the_profile_names_its_api(image, profile):
    for name in ("torch", "torchvision", "transformers", "trl", "bitsandbytes"):
        image.add(name, "1.0")
    assert verify(image).ok
    assert verify(image, profile=profile()).ok
    assert [error.subjects for error in verify(image, profile=profile("trl:SFTTrainer")).errors] == [("trl",)]


def test_with_no_profile_a_real_failure_in_the_installed_stack_counts(image):
    image.add("base", "2.0").add("peft", "0.18", files={"peft.py": "from base import gone\n"})
    assert [error.subjects for error in verify(image).errors] == [("peft", "base")]


def test_a_broken_companion_that_the_job_does_not_use_is_a_warning(image):
    image.add("torch", "2.10.0+cu128")
    image.add("torchcodec", "0.10.0", files={"torchcodec/__init__.py": "raise OSError('no FFmpeg')"})
    report = verify(image)
    assert (report.ok, [warning.subjects for warning in report.warnings]) == (True, [("torchcodec",)])


def test_a_smoke_step_that_cannot_run_is_skipped_and_not_passed(image):
    result = image.add("torch", "2.10.0+cu128").pinsmith("check", "--smoke", "--json")
    assert "it needs trl" in skipped(result)["smoke-sft"]
    assert not any(id.startswith("smoke") for id, _ in result.findings)


def test_an_import_in_a_profile_is_a_name_and_never_code(image, profile):
    result = image.pinsmith("check", "--deep", "--profile", profile("os; print(1)"))
    assert result.code == 2


def test_a_saved_image_cannot_be_run():
    assert pinsmith("check", "--deep", "--from", "empty").code == 2


def test_every_shipped_step_is_valid_python_with_a_name_of_its_own():
    steps = step_table.load().steps
    assert len({compile(step.code, step.name, "exec").co_filename for step in steps}) == len(steps)

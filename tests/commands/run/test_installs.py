"""The pip and uv that a job starts keep torch and the repairs. They are the real programs."""

import os
from pathlib import Path

import pip
import pytest
from uv import find_uv_bin

from tests.support.images import PINSMITH, Image, run
from tests.support.systems import copy_pinsmith
from tests.support.wheels import source_files

TORCH, VISION = "2.10.0+cpu", "0.25.0+cpu"


@pytest.fixture
def job(image, index, tmp_path, monkeypatch):
    """Call it with a shell script, which runs in an image that has torch, pip and uv."""
    image.add("torch", TORCH).add("torchvision", VISION, ["torch==2.10.0"])
    index.add("torch", "2.11.0")
    index.add("torchvision", "0.26.0", ["torch==2.11.0"])
    index.add("app", "1", ["torch"])
    index.add("app", "2", ["torch>=2.11"])
    give_pip(image)
    (tmp_path / "bin" / "uv").symlink_to(find_uv_bin())
    monkeypatch.setenv("PIP_INDEX_URL", index.url)
    monkeypatch.setenv("PIP_DISABLE_PIP_VERSION_CHECK", "1")
    monkeypatch.setenv("VIRTUAL_ENV", str(image.root))

    def run_script(script, *flags):
        # `eval` hides the lines from the gate, so that the installers meet them.
        command = ("sh", "-ec", 'eval "$SCRIPT"')
        return run(
            *PINSMITH,
            "run",
            "--python",
            image.python,
            "--no-rules",
            *flags,
            "--",
            *command,
            env={"SCRIPT": script},
        )

    return run_script


def give_pip(image):
    (image.site / "pip").symlink_to(Path(pip.__file__).parent)
    script = image.root / "bin" / "pip"
    script.write_text(
        f"#!{image.python}\nfrom pip._internal.cli.main import main\nraise SystemExit(main())\n"
    )
    script.chmod(0o755)


@pytest.mark.parametrize("installer", ["python -m pip", "PYTHONPATH=. pip", "uv pip"])
def test_an_upgrade_keeps_torch_and_the_users_own_constraints(job, image, index, write, installer):
    index.add("lib", "1")
    index.add("lib", "2")
    write("own.txt", "lib<2\n")
    constraint = "export PIP_CONSTRAINT=own.txt UV_CONSTRAINT=own.txt"
    result = job(f"{constraint}; {installer} install -U app lib torch torchvision")
    assert result.code == 0, result.err
    assert image.versions() == {"torch": TORCH, "torchvision": VISION, "app": "1", "lib": "1"}
    assert "keeping torch 2.10.0+cpu" in result.err


@pytest.mark.parametrize("installer", ["pip", "uv pip"])
def test_a_line_that_needs_another_torch_fails_and_says_why(job, image, write, installer):
    write("more.txt", "app\ntorchvision==0.26.0\n")
    result = job(f"{installer} install -r more.txt || {installer} install app==2")
    assert result.code == 1 and image.versions() == {"torch": TORCH, "torchvision": VISION}
    said = " ".join(result.err.split())
    assert "write `torchvision==0.25.0` at more.txt:2" in said
    assert "had to keep torch==2.10.0+cpu" in said


def test_a_named_torch_is_the_users_choice_and_is_then_kept(job, image, index):
    index.add("torch", "2.12.0")
    result = job("uv pip install torch==2.11.0 torchvision; pip install -U torch; python -c pass")
    assert (result.code, image.versions()) == (0, {"torch": "2.11.0", "torchvision": "0.26.0"})
    assert "while this job ran" not in result.err


def test_other_environments_and_folders_are_not_bound(job, image, tmp_path):
    other = Image(tmp_path / "other")
    result = job(
        f"uv pip install --python {other.python} torchvision==0.26.0; uv pip install --target a app==2;"
        f"pip --python {other.python} install app==2; pip install --target b app==2"
    )
    assert result.code == 0, result.err
    assert other.versions() == {"torch": "2.11.0", "torchvision": "0.26.0", "app": "2"}
    assert image.versions()["torch"] == TORCH


def test_a_change_of_torch_by_another_way_is_told_once(job):
    result = job(f"{find_uv_bin()} pip install -q app==2; python -c pass; python -c pass")
    assert result.code == 0 and result.err.count("torch 2.10.0+cpu was replaced by 2.11.0") == 1


def test_a_repair_is_kept_in_this_start_and_the_next(job, image, index):
    image.add("needer", "1", ["lib<2"]).add("lib", "3")
    for version in "123":
        index.add("lib", version)
    first = job("uv pip install -U lib", "--install", "needer")
    assert (first.code, image.versions()["lib"]) == (0, "1") and "would undo a repair" in first.err
    second = job("uv pip install lib==3")
    assert (second.code, image.versions()["lib"]) == (1, "1")
    waived = job("uv pip install lib==3", "--ignore", "install-undoes-repair:lib")
    assert (waived.code, image.versions()["lib"]) == (0, "3")


def test_a_uv_that_the_job_installs_is_bound_too(job, image, index, tmp_path, monkeypatch):
    (tmp_path / "bin" / "uv").unlink()
    folders = [folder for folder in os.get_exec_path() if not os.path.exists(os.path.join(folder, "uv"))]
    monkeypatch.setenv("PATH", os.pathsep.join(folders))
    code = f"import os, sys\ndef main(): os.execv({find_uv_bin()!r}, sys.argv)"
    index.add("uv", "1", files={"fake_uv.py": code}, scripts={"uv": "fake_uv:main"})
    result = job("command -v uv || pip install uv; uv pip install app")
    assert (result.code, image.versions()["app"], image.versions()["torch"]) == (0, "1", TORCH)


def test_require_binds_the_pip_that_the_script_starts(job, image):
    copy_pinsmith(image.site)
    start_pip = "subprocess.run([sys.executable, '-m', 'pip', 'install', 'app'], check=True)"
    result = image.run(f"import pinsmith, subprocess, sys; pinsmith.require(no_rules=True); {start_pip}")
    assert (result.code, image.versions()["app"], image.versions()["torch"]) == (0, "1", TORCH)


@pytest.mark.parametrize(
    ("script", "severity"),
    [
        ("pip install app\npip install torchvision==0.26.0", "error"),
        ("cd .\nuv pip install --no-deps 'torchaudio>=2.11'", "error"),
        ("true\npip install torchvision==0.26.0 || true", "warning"),
        ('if [ -n "$FULL" ]; then\npip install torchvision==0.26.0\nfi', "warning"),
        ("pip install -U torch torchvision 'torchaudio>=2'", None),
        ("pip install torch==2.11.0\npip install torchvision==0.26.0", None),
        ("pip uninstall -y torch\npip install torchvision==0.26.0", None),
        ("pip install --target other torchvision==0.26.0", None),
        ("python -m venv other\n. other/bin/activate\npip install torchvision==0.26.0", None),
    ],
)
def test_check_names_a_scripts_line_that_needs_another_torch(image, write, script, severity):
    image.add("torch", TORCH)
    write("pipeline.sh", script + "\n")
    findings = image.pinsmith("check", "--json", "pipeline.sh").json["findings"]
    found = [(each["severity"], each["line"]) for each in findings if each["id"] == "install-replaces-torch"]
    assert found == ([(severity, 2)] if severity else [])


def test_run_stops_for_such_a_line_before_anything_is_installed(job, image, write):
    write("pipeline.sh", "pip install app\npip install torchvision==0.26.0\npython train.py\n")
    write("train.py", "import app")
    before = image.tree()
    result = image.pinsmith("run", "--fix", "app", "--", "bash", "pipeline.sh")
    assert (result.code, image.tree()) == (125, before)
    assert "write `torchvision==0.25.0` at pipeline.sh:2" in " ".join(result.err.split())


@pytest.mark.parametrize("installer", ["pip", "uv pip"])
def test_an_isolated_build_may_have_another_torch(job, image, write, installer):
    files = source_files("built", "1", before_build="import torch; assert torch.__version__ == '2.11.0'")
    for name, text in files.items():
        write(f"built/{name}", text.replace("requires = []", 'requires = ["torch>=2.11"]'))
    write("cloned/pyproject.toml", "[tool.pinsmith]\nprofile = 'of-a-stranger'\n")
    result = job(f"cd cloned; {installer} install ../built app")
    assert (result.code, image.versions()["built"], image.versions()["torch"]) == (0, "1", TORCH), result.err

"""The main job, on the real image."""

import shutil

import pytest
from uv import find_uv_bin

from tests.support.images import PINSMITH, Image, run
from tests.support.stack import BROKEN, FRESH, L4, identities, real_image
from tests.support.systems import system_python

pytestmark = pytest.mark.stack
BYSTANDERS = {"gradio", "fastapi", "httpx", "numpy", "pandas", "torch"}
OFFLINE = {"UV_OFFLINE": "1", "UV_NO_CACHE": "1"}


@pytest.fixture(autouse=True)
def as_on_the_space(monkeypatch):
    monkeypatch.setenv("HF_HUB_ENABLE_HF_TRANSFER", "1")
    monkeypatch.setenv("PINSMITH_IMPORT_TIMEOUT", "900")


def assert_trains(image, *flags):
    report = image.pinsmith("check", "--smoke", "--json", *flags)
    assert report.code == 0, report.out
    assert {"smoke-sft-passed", "smoke-grpo-passed"} <= {id for id, _ in report.findings}, report.out


def repair(image, torch_folder=None):
    torch = identities(torch_folder) if torch_folder else None
    result = image.pinsmith("install", "--json", "--profile", "unsloth-l4")
    assert result.code == 0, result.err
    if torch_folder:
        assert identities(torch_folder) == torch
        assert BYSTANDERS.isdisjoint(name for name, (before, _) in result.changes.items() if before)
    assert image.pinsmith("check", *L4).code == 0
    assert_trains(image, *L4)
    again = image.pinsmith("install", "--json", "--profile", "unsloth-l4", env=OFFLINE)
    assert (again.code, again.changes, again.json["applied"]) == (0, {}, False)


def test_the_broken_image_is_found_out_repaired_and_undone(tmp_path):
    image = real_image(tmp_path / "image", BROKEN)
    original = identities(image.root)
    checked = image.pinsmith("check", "--json", *L4)
    errors = {subject for (_, subject), severity in checked.findings.items() if severity == "error"}
    assert (
        checked.code == 1
        and {"torchvision", "trl", "datasets", "sentencepiece", "tyro", "hf-transfer"} <= errors
    )
    repair(image, image.site / "torch")
    assert image.pinsmith("undo", env=OFFLINE).code == 0
    assert identities(image.root) == original


def test_from_the_fresh_image(tmp_path):
    image = real_image(tmp_path / "image", FRESH)
    repair(image, image.site / "torch")


def test_from_an_empty_venv(tmp_path):
    repair(real_image(tmp_path / "image", {}))


def test_with_torch_inherited_from_the_system(tmp_path):
    system = system_python(tmp_path / "system", real_image(tmp_path / "base", {}).python)
    system.uv_install(*(f"{name}=={version}" for name, version in BROKEN.items()))
    assert (
        run(system.python, "-m", "venv", "--without-pip", "--system-site-packages", tmp_path / "image").code
        == 0
    )
    repair(Image(tmp_path / "image", create=False), system.site)


def test_an_image_from_the_days_of_numpy_1(tmp_path):
    image = real_image(tmp_path / "image", {})
    install = (find_uv_bin(), "pip", "install", "--python", image.python)
    old = ("numpy", "pandas", "scikit-learn", "wandb", "transformers", "datasets")
    assert run(*install, "--exclude-newer=2024-03-01", *old).code == 0
    assert run(*install, "torch==2.10.0").code == 0
    result = image.pinsmith("install", "--json", "--no-verify", "--no-compile", "--profile", "trl")
    assert result.code == 0 and {"numpy", "torch"}.isdisjoint(result.changes), result.err
    assert_trains(image, "--gpu", "L4")


@pytest.mark.skipif(not shutil.which("micromamba"), reason="it needs micromamba")
def test_a_real_conda_prefix_keeps_condas_torch(tmp_path):
    packages = ("python=3.12", "numpy=1.26", "pytorch-cpu", "torchvision")
    made = run("micromamba", "create", "-qy", "-p", tmp_path / "conda", "-c", "conda-forge", *packages)
    assert made.code == 0, made.err
    image, original = Image(tmp_path / "conda", create=False), identities(tmp_path / "conda")
    assert image.pinsmith("check", "--strict", "--files").code == 0
    result = image.pinsmith("install", "--json", "--profile", "cpu")
    assert result.code == 0 and {"torch", "torchvision"}.isdisjoint(result.changes), result.err
    assert_trains(image)
    assert image.pinsmith("undo", env=OFFLINE).code == 0
    assert identities(image.root) == original


def test_a_gradio_that_needs_a_newer_hub_is_moved_and_still_serves(tmp_path):
    image = real_image(tmp_path / "image", FRESH)
    assert run(find_uv_bin(), "pip", "install", "--python", image.python, "gradio==6.24.*").code == 0
    result = image.pinsmith("install", "--json", "--no-verify", "--no-compile", "--profile", "unsloth-l4")
    assert (result.code, result.json["side_effects"]) == (0, []), result.err
    assert result.changes["gradio"][1].startswith("6.") and "torch" not in result.changes
    serve = (
        "import gradio, gradio_client\n"
        "_, url, _ = gradio.Interface(lambda text: text.upper(), 'text', 'text', api_name='shout')"
        ".launch(server_name='127.0.0.1', prevent_thread_lock=True, quiet=True)\n"
        "print(gradio_client.Client(url, verbose=False).predict('hello', api_name='/shout'))"
    )
    served = image.run(serve, env={"GRADIO_ANALYTICS_ENABLED": "False", "HF_HUB_DISABLE_TELEMETRY": "1"})
    assert served.out.endswith("HELLO\n"), served.err


def test_four_ranks_under_torchrun_make_one_install(tmp_path):
    image = real_image(tmp_path / "image", BROKEN)
    gate = (*PINSMITH, "run", "--python", image.python, *L4, "--install", "--no-verify", "--no-compile", "--")
    show = "import os; from importlib.metadata import version; os.write(1, (version('trl') + ' ').encode())"
    launch = (image.root / "bin" / "torchrun", "--nproc-per-node=4", "--master-addr=127.0.0.1", "--no-python")
    result = run(*launch, *gate, "python", "-c", show)
    assert (result.code, result.out.split(), result.err.count("Applying")) == (0, ["0.24.0"] * 4, 1), (
        result.err
    )


@pytest.mark.parametrize("profile", ["unsloth-transformers5", "trl", "trl-openenv", "cpu"])
def test_the_other_profiles_train_from_an_empty_venv(tmp_path, profile):
    image = real_image(tmp_path / "image", {})
    result = image.pinsmith("install", "--no-compile", "--no-verify", "--profile", profile)
    assert result.code == 0, result.err
    assert_trains(image, "--gpu", "none" if profile == "cpu" else "L4")

from dataclasses import replace

import pytest

from pinsmith.image.snapshot import Host
from pinsmith.project import loader, project_check
from tests.project.stack import add_stack
from tests.support.cases import case

HEAD = "import os, torch\nfrom pathlib import Path\nfrom trl import SFTConfig\n"


@pytest.fixture
def on(write):
    def judge(platform, code, mounts=()):
        write("t.py", HEAD + code)
        made = case({"trl==0.24.0": [], "torch==2.10.0": []}, platform=platform, host=Host(mounts=mounts))
        made = replace(made, snapshot=replace(made.snapshot, origin="saved"))
        results = project_check.judge(made, loader.read(["t.py"], made.snapshot, made.knowledge))
        return [each.id for each in results if hasattr(each, "id")]

    return judge


@pytest.mark.parametrize(
    ("platform", "code"),
    [
        ("spaces", "SFTConfig(output_dir='/data/run', push_to_hub=False)"),
        ("spaces", "SFTConfig('run')\ndemo.upload(f)"),
        ("spaces", "ROOT = Path('/data')\nSFTConfig(output_dir=str(ROOT / name))"),
        ("spaces", "c = SFTConfig(output_dir=f'/data/{name}')\nm.save_pretrained(c.output_dir)"),
        ("colab", "SFTConfig(os.path.join('/content', 'out'))\nif False: m.push_to_hub('a')"),
        ("runpod", "SFTConfig('/workspace2/out')\ntrainer.save_model()"),
        ("kaggle", "SFTConfig('/kaggle/working/../out')"),
    ],
)
def test_results_on_a_disk_that_is_wiped_are_a_warning(on, platform, code):
    assert on(platform, code) == ["ephemeral-output"]


@pytest.mark.parametrize(
    ("platform", "code"),
    [
        (None, "SFTConfig('/data/run')"),
        ("ngc", "SFTConfig('/data/run')"),
        ("spaces", "SFTConfig('/data/run', push_to_hub=True)"),
        ("spaces", "SFTConfig('/data/run', push_to_hub=args.push)"),
        ("spaces", "SFTConfig('/data/run', **more)"),
        ("spaces", "c = SFTConfig('/data/run')\nc.push_to_hub = True"),
        ("spaces", "SFTConfig(args.out)"),
        ("spaces", "SFTConfig('/data/run')\napi.upload_folder(folder_path='/data/run')"),
        ("spaces", "SFTConfig('/data/run')\nos.system('hf upload me/it /data/run')"),
        ("colab", "SFTConfig('/content/drive/MyDrive/out')"),
        ("colab", "SFTConfig('/content/out')\nm.save_pretrained('/content/drive/m')"),
    ],
)
def test_results_that_may_survive_are_left_alone(on, platform, code):
    assert on(platform, code) == []


def test_a_mounted_bucket_survives(on):
    assert on("spaces", "SFTConfig('/data/run')", mounts=("/data",)) == []


def test_a_relative_folder_is_judged_from_where_pinsmith_runs(stack, check, monkeypatch):
    monkeypatch.setenv("RUNPOD_POD_ID", "1")
    found = check(HEAD + "SFTConfig('out')")
    assert found.rows == [("ephemeral-output", "warning", "p/t.py:4")]
    assert found.fixes[0].endswith("or write under /workspace")


@pytest.mark.parametrize(
    ("transformers", "arguments", "after", "is_lost"),
    [
        ("4.41.2", "max_steps=60", "", True),
        ("4.41.2", "max_steps=60, save_steps=100", "t.save_model()", False),
        ("4.41.2", "max_steps=60, save_steps=20", "", False),
        ("4.41.2", "max_steps=60, save_strategy='epoch'", "", False),
        ("4.42.0", "max_steps=60, save_steps=100", "", False),
        ("4.57.6", "save_strategy='no'", "", True),
        ("4.57.6", "save_strategy='no'", "torch.save(weights, 'w.pt')", False),
    ],
)
def test_a_run_that_writes_no_checkpoint_is_a_warning(image, check, transformers, arguments, after, is_lost):
    add_stack(image, transformers=transformers)
    found = check(f"{HEAD}SFTConfig({arguments})\nt.train()\n{after}")
    assert found.rows == [("nothing-saved", "warning", "p/t.py:4")] * is_lost


@pytest.mark.parametrize(
    ("gpu", "code", "severities"),
    [
        ("T4", "SFTConfig(bf16=True)", ["error"]),
        ("V100", "USE = True\nSFTConfig(bf16=USE)", ["error"]),
        ("T4", "Model.from_pretrained('m', dtype=torch.bfloat16)", ["warning"]),
        ("L4", "SFTConfig(bf16=True)", []),
        ("T4", "SFTConfig(bf16=is_bf16_supported())", []),
        ("T4", "if big:\n  SFTConfig(bf16=True)", []),
    ],
)
def test_bf16_needs_compute_capability_8(stack, check, gpu, code, severities):
    found = check(HEAD + code, gpu=gpu).findings
    assert [(each.id, each.severity) for each in found] == [("bf16-unsupported", each) for each in severities]


def test_bf16_is_judged_for_the_suggested_gpu_or_else_skipped(stack, check):
    assert "the GPU is not known" in check(HEAD + "SFTConfig(bf16=True)").skipped
    found = check({"README.md": "---\nsdk: docker\nsuggested_hardware: t4-small\n---"})
    assert found.rows == [("bf16-unsupported", "error", "p/t.py:4")]

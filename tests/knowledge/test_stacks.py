"""Which stack a job belongs to, and what follows from that."""

import json
from dataclasses import replace

import pytest

from pinsmith.deep.selection import all_steps
from pinsmith.knowledge import profiles, stacks, step_table
from pinsmith.knowledge.step_table import SMOKE
from pinsmith.project import model_config
from pinsmith.session.auto_profile import with_guessed_profile
from tests.support.cases import case, findings

COLAB = {"diffusers==0.39.0": [], "sentence-transformers==5.7.0": []}
UNSLOTH = {"unsloth==2026.4.8": ["trl", "xformers"], "trl==0.24.0": []}


def names(things):
    return [thing.name for thing in things]


@pytest.mark.parametrize("stack", stacks.shipped(), ids=lambda stack: stack.name)
def test_a_stack_has_a_profile_of_its_name_and_a_job_in_both_variants(stack):
    assert stacks.of_profile(profiles.load(stack.name))[0] == stack
    job = step_table.load_job(stack.smoke)
    for steps in (job.on_tiny_model(), job.on_real_model("a 'folder'")):
        compiled = [compile(step.code, step.name, "exec").co_filename for step in steps]
        assert compiled and len(set(compiled)) == len(steps)
        assert {name for step in steps for name in step.after} <= set(compiled)
        assert not any(job.model in step.code for step in steps)  # so none can download it


@pytest.mark.parametrize(
    ("image", "more", "expected"),
    [
        ({}, {}, []),
        (COLAB, {}, ["diffusers", "sentence-transformers"]),
        (COLAB, {"asks": ["wandb"]}, []),
        (COLAB, {"asks": ["LlamaFactory"]}, ["llamafactory"]),
        (COLAB | UNSLOTH, {}, ["unsloth", "trl"]),
        (UNSLOTH, {"asks": ["trl==0.23"]}, ["unsloth", "trl"]),
        (UNSLOTH, {"asks": ["vllm"]}, ["vllm"]),
        (UNSLOTH, {"asks": ["vllm; os_name == 'nt'"]}, ["unsloth", "trl"]),
        (UNSLOTH, {"profile": "whisper"}, ["whisper"]),
        ({}, {"profile": "trl-vllm"}, ["trl", "vllm"]),
    ],
)
def test_the_stack_comes_from_the_profile_then_the_request_then_the_image(image, more, expected):
    assert names(case(image, **more).stacks) == expected


def test_a_teams_profile_belongs_to_the_stack_that_it_requires(write):
    path = write("mine.toml", 'format = 1\n[packages.axolotl]\n[packages.trl]\nversions = ">=1"')
    assert names(case({}, profile=path).stacks) == ["axolotl", "trl"]


def test_an_omission_holds_only_in_the_image_of_the_stack_that_makes_it():
    assert findings(UNSLOTH) == {("omitted-package", "xformers"): "note"}
    for requirer in ("axolotl", "vllm", "diffusers", "trl"):
        assert findings({f"{requirer}==1": ["xformers"]}) == {("missing-package", "xformers"): "error"}


def test_a_package_that_hosted_images_ship_is_a_bystander_beside_another_stack():
    broken = {"diffusers==0.39.0": ["gone"]}
    assert findings(broken)["missing-package", "gone"] == "error"
    assert findings(broken | {"trl==1.20.0": []})["missing-package", "gone"] == "warning"


@pytest.mark.parametrize(("profile", "is_fault"), [("diffusers", False), ("vllm", True)])
def test_a_missing_gpu_is_a_fault_unless_the_profile_calls_it_optional(profile, is_fault):
    found = findings({"torch==2.10.0+cu128": []}, profile=profile, gpu="none")
    assert any(id == "no-gpu" for id, _ in found) == is_fault


def test_an_optional_gpu_is_still_judged_where_a_platform_attaches_it():
    assert case({}, profile="diffusers", gpu="none", platform="zerogpu").with_attached_gpu.hardware.gpus


@pytest.mark.parametrize(
    ("image", "more", "expected"),
    [
        ({}, {}, ["smoke-sft", "smoke-grpo", "smoke-save"]),
        (COLAB | UNSLOTH, {}, ["smoke-sft", "smoke-grpo", "smoke-save"]),
        ({"llamafactory==0.9.5": [], "trl==0.24.0": []}, {}, ["smoke-llamafactory"]),
        (UNSLOTH, {"profile": "diffusers"}, ["smoke-diffusion-lora"]),
        ({"vllm==0.19.1": []}, {}, ["smoke-vllm-load", "smoke-vllm-generate"]),
    ],
)
def test_smoke_runs_the_job_of_the_images_own_stack(image, more, expected):
    steps = all_steps(case(image, **more), smoke=True)
    assert [step.name for step in steps if step.kind == SMOKE] == expected


@pytest.mark.parametrize(
    ("asks", "uses", "model_type", "expected", "reason"),
    [
        ([], None, "", "unsloth-l4", "the GPU is L4"),
        (["trl", "vllm"], None, "", "unsloth-l4", "the GPU is L4"),
        (["axolotl", "trl"], None, "", "axolotl", "the job asks for axolotl"),
        ([], {"diffusers", "peft"}, "", "diffusers", "the project uses diffusers"),
        ([], {"openai-whisper"}, "", "whisper", "the project uses openai-whisper"),
        ([], {"trl", "sentence-transformers"}, "", "trl", "does not need unsloth"),
        ([], {"transformers"}, "whisper", "whisper", "the model"),
        (["vllm"], None, "whisper", "vllm", "the job asks for vllm"),
    ],
)
def test_auto_chooses_the_stack_by_the_job(asks, uses, model_type, expected, reason):
    start = case(COLAB, gpu="L4", asks=asks)
    goal = replace(start.goal, is_profile_guessed=True, model_stack=stacks.of_model(model_type))
    goal, note = with_guessed_profile(replace(start, goal=goal), uses and frozenset(uses))
    assert (goal.profile.name, reason in note) == (expected, True), note


@pytest.mark.parametrize(
    ("file", "config", "expected"),
    [("model_index.json", {}, "diffusers"), ("config.json", {"model_type": "whisper"}, "whisper")],
)
def test_a_model_points_to_its_stack(write, file, config, expected):
    folder = write(f"model/{file}", json.dumps(config)).absolute().parent
    assert model_config.find(str(folder)).stack.name == expected

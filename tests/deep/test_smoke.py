"""The shipped smoke steps, run against a stand-in for the Trainer's way with GPUs and fp16."""

import pytest

ANYTHING = "from unittest.mock import MagicMock\ndef __getattr__(name): return MagicMock()\n"
TRL = """
import dataclasses, os
from unittest.mock import MagicMock

@dataclasses.dataclass
class SFTConfig:
    max_steps: int
    lr_scheduler_type: str = "linear"

class SFTTrainer:
    def __init__(self, args, **_):
        self.args, self.model = args, MagicMock()

    def train(self):
        assert "LOCAL_RANK" not in os.environ, "waiting for the other ranks"
        if "OVERFLOWS" not in os.environ:
            assert os.environ.get("CUDA_VISIBLE_DEVICES") == os.environ.get("TRAINS_ON", "0")
        warm_up = self.args.lr_scheduler_type != "constant"
        updates = self.args.max_steps - int(os.environ.get("OVERFLOWS", 0)) - warm_up
        weight = MagicMock()
        weight.float().abs().sum().item.return_value = max(updates, 0)
        self.model.named_parameters.return_value = [("lora_B", weight)]

    def evaluate(self):
        return {"eval_loss": float(os.environ.get("LOSS", 1))}

    def save_model(self, folder):
        assert "SAVE_FAILS" not in os.environ, "cannot save"

GRPOConfig, GRPOTrainer = SFTConfig, SFTTrainer
"""


def add_stack(image):
    for name in ("peft", "datasets", "transformers", "tokenizers"):
        image.add(name, "1.0", files={f"{name}/__init__.py": ANYTHING})
    equal = "import os\nequal = lambda *_: 'MERGE_IS_LOST' in os.environ\n"
    image.add("torch", "2.10.0+cu128", files={"torch/__init__.py": ANYTHING + equal})
    image.add("trl", "1.20.0", files={"trl.py": TRL})


@pytest.mark.parametrize(
    "env",
    [
        {},
        {"CUDA_VISIBLE_DEVICES": "1,0", "TRAINS_ON": "1"},
        {"LOCAL_RANK": "0", "WORLD_SIZE": "2"},
        {"OVERFLOWS": "1"},
        {"OVERFLOWS": "16"},
    ],
    ids=["two GPUs", "the second GPU first", "under torchrun", "one skipped step", "sixteen skipped steps"],
)
def test_the_smoke_step_trains_on_one_gpu_until_the_weights_move(image, nvidia_smi, env):
    nvidia_smi("echo '0, Tesla T4, GPU-1, 570.1, 15360, 7.5'; echo '1, Tesla T4, GPU-2, 570.1, 15360, 7.5'")
    add_stack(image)
    result = image.pinsmith("check", "--smoke", "--json", "--no-rules", env=env)
    assert {("smoke-sft-passed", "trl"), ("smoke-grpo-passed", "trl")} <= result.findings.keys(), result.out
    assert ("smoke-save-passed", "trl") in result.findings


@pytest.mark.parametrize(
    ("env", "said"),
    [
        ({"LOSS": "nan"}, "loss is nan"),
        ({"SAVE_FAILS": "1"}, "cannot save"),
        ({"MERGE_IS_LOST": "1"}, "has lost"),
    ],
)
def test_a_run_that_trains_and_fails_at_its_end_is_an_error(image, env, said):
    add_stack(image)
    result = image.pinsmith("check", "--smoke", "--json", "--no-rules", env=env)
    (error,) = [finding for finding in result.json["findings"] if "smoke-save" in finding["message"]]
    assert (error["severity"], said in error["message"]) == ("error", True)
    assert ("smoke-sft-passed", "trl") in result.findings

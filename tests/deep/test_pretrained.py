"""The variant of a smoke job for `profiles certify`, against a stand-in for the Hub's client."""

import pytest

from pinsmith.deep import deep_check
from pinsmith.session.context import load_context
from pinsmith.session.options import Options
from tests.deep.test_smoke import add_stack

HUB = """
import os

def snapshot_download(model, allow_patterns):
    assert "HF_HUB_OFFLINE" not in os.environ
    return os.environ["SNAPSHOT"]
"""


@pytest.fixture
def examine(image, monkeypatch, write):
    def run(file):
        add_stack(image)
        image.add("huggingface-hub", "1.0", files={"huggingface_hub.py": HUB})
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        monkeypatch.setenv("SNAPSHOT", str(write(f"snapshot/{file}", "").absolute().parent))
        return deep_check.examine_pretrained(
            load_context(Options(python=str(image.python))).case, has_gpu=False
        )

    return run


def test_each_step_that_passes_names_the_real_model(examine):
    notes = {finding.id: finding.what for finding in examine("model.safetensors").findings}
    assert "SmolLM2" in notes["smoke-save-pretrained-passed"]


def test_a_model_that_cannot_be_had_is_skipped_and_not_passed(examine):
    report = examine("config.json")
    assert not any(finding.id.startswith("smoke") for finding in report.findings)
    assert sum("it has no weights" in skipped.reason for skipped in report.skipped) == 3

"""What the project imports, and what its options load, is part of the job."""

import json
import sys

import pytest

from pinsmith.commands.install import startup
from pinsmith.session.context import load_context
from pinsmith.session.options import Options
from tests.project.stack import add_stack
from tests.support.images import run

RULE = (
    'format = 1\n[[rule]]\nid = "{0}-breaks"\nwhen = ["{0}<2"]\nbreaks = "It fails."\nfixes = [["{0}>=2"]]\n'
)
OPEN_TRL = {"trl/__init__.py": "def __getattr__(name): ..."}


def context(image, *program, **options):
    return load_context(
        Options(**{"python": str(image.python), "gpu": "none", "program": program, **options})
    )


def gate(image, *program, **options):
    """What `run` finds, as {(id, first subject): severity}."""
    options = Options(
        **{"python": str(image.python), "gpu": "none", "no_rules": True, **options}, program=program
    )
    return {finding.key: finding.severity for finding in startup.judge(options).report.findings}


def implied(loaded):
    return [requirement.text for requirement in loaded.case.goal.implied]


def test_imports_come_in_the_order_that_they_run(image, write):
    image.add("a", "1").add("b", "1").add("c", "1").add("d", "1")
    write("train.py", "import os, helper\nfrom b import x, y\ndef later():\n  import d\n")
    write("helper.py", "import a\ntry:\n  import c\nexcept ImportError: ...\n")
    goal = context(image, "python", "train.py").case.goal
    assert [(each.module, each.names, str(each.place), each.is_certain) for each in goal.job.imports] == [
        ("a", (), "helper.py:1", True),
        ("c", (), "helper.py:3", False),
        ("b", ("x", "y"), "train.py:2", True),
        ("d", (), "train.py:4", False),
    ]
    assert goal.job.packages == {"a", "b"}


def test_a_break_is_an_error_only_in_what_the_job_uses(image, write):
    image.add("odd-name", "1", files={"viewer.py": ""}).add("peft", "1")
    rules = (str(write("a.toml", RULE.format("odd-name"))), str(write("b.toml", RULE.format("peft"))))
    viewer, peft = ("odd-name-breaks", "odd-name"), ("peft-breaks", "peft")
    assert gate(image, "python", "-c", "import viewer", rules=rules) == {viewer: "error", peft: "warning"}
    assert gate(image, "sh", "start.sh", rules=rules) == {viewer: "warning", peft: "error"}
    profile = str(write("p.toml", "format = 1\n[packages.peft]\n"))
    assert gate(image, "python", "-c", "pass", rules=rules, profile=profile)[peft] == "error"


def test_a_torch_that_cannot_run_stops_only_a_job_that_uses_it(image):
    image.add("torch", "2.10.0+cu130", cuda="13.0").add("transformers", "5.0").add("flask", "3")
    machine = {"gpu": "L4", "driver": "535.1"}
    key = ("torch-driver", "torch")
    assert gate(image, "python", "-c", "import flask", **machine)[key] == "warning"
    assert gate(image, "python", "-c", "import transformers", **machine)[key] == "error"


def test_a_space_needs_its_sdk_and_what_its_app_imports(image, write, monkeypatch):
    image.add("gradio", "1").add("app-lib", "1")
    write("README.md", "---\nsdk: gradio\napp_file: src/Main.py\n---\n")
    write("src/Main.py", "import app_lib\n")
    assert context(image, project=("README.md",)).case.closure == {"gradio", "app-lib"}
    assert context(image).project is None
    monkeypatch.setenv("SPACE_ID", "me/app")
    assert context(image).case.closure == {"gradio", "app-lib"}


@pytest.mark.parametrize(
    "files",
    [
        {"s/t.py": "try:\n  import wandb\nexcept ImportError: ..."},
        {"s/t.py": "import sys\nif sys.argv[1:]:\n  import helper", "s/helper.py": "import wandb"},
        {"s/t.py": "import helper", "s/helper.py": "if __name__ == '__main__':\n  import wandb"},
        {"s/t.py": "import sys, helper\nsys.path.append('x')", "s/helper.py": "import mine"},
        {"s/t.py": "import os, helper\nos.system('pip install wandb')", "s/helper.py": "import wandb"},
        {"s/t.py": "import tools.a", "s/tools/a.py": "import lib.b", "s/lib/b.py": ""},
        {"s/t.py": "import compiled", "s/compiled.cpython-311-x86_64-linux-gnu.so": ""},
        {"s/t.py": "import peft", "peft.py": "import wandb"},
        {"s/t.py": "from trl import SFTConfig\ndef unused():\n  SFTConfig(gone=1, report_to='wandb')"},
        {"s/t.py": "from trl import SFTConfig\nimport unsloth"},
        {"s/t.py": "import wandb\ndef broken("},
        {"s/t.py": "import peft", "requirements.txt": "peft==0.1\nwandb\n-r gone.txt"},
    ],
)
def test_what_may_well_run_is_not_stopped_and_adds_nothing(image, write, files):
    add_stack(image)
    for name, text in files.items():
        write(name, text)
    assert "error" not in gate(image, "python", "s/t.py").values()
    assert implied(context(image, "python", "s/t.py")) == []


@pytest.mark.parametrize("before", [("env", "PYTHONPATH=lib"), ("uv", "run", "--with", "mine")])
def test_a_command_may_bring_modules_of_its_own(image, before):
    assert gate(image, *before, "python", "-c", "import mine") == {}
    assert gate(image, "python", "-c", "import mine") == {("missing-import", "mine"): "error"}


def test_a_script_in_an_environment_of_its_own_is_not_judged_by_the_image(image, write):
    image.add("app", "1", ["gone"])
    write("t.py", "# /// script\n# dependencies = ['app']\n# ///\nimport app")
    assert gate(image, "uv", "run", "t.py") == {("missing-package", "gone"): "warning"}
    assert gate(image, "python", "t.py") == {("missing-package", "gone"): "error"}


def test_python_m_runs_the_packages_on_the_way(image, write):
    write("pkg/__init__.py", "import yaml\nif __name__ == '__main__':\n  import wandb")
    write("pkg/train/__main__.py", "if __name__ == '__main__':\n  import cv2")
    assert implied(context(image, "python", "-m", "pkg.train")) == ["pyyaml", "opencv-python-headless"]
    assert implied(context(image, "python", "-m", "vllm.entrypoints.api")) == ["vllm"]


@pytest.mark.parametrize(
    ("code", "lines", "allow", "added"),
    [
        ("import yaml", "", (), ["pyyaml"]),
        ("import private", "", (), []),
        ("import private", "private==2\nunrelated", (), ["private==2"]),
        ("import private", "", ("private", "unrelated"), ["private"]),
        ("import private", "", ("acme-tools",), ["acme-tools"]),
        ("import cv2", "opencv-contrib-python<5", (), ["opencv-contrib-python<5"]),
        ("# /// script\n# dependencies = ['private>1']\n# ///\nimport private", "", (), ["private>1"]),
    ],
)
def test_a_package_is_added_only_if_something_names_it(image, write, code, lines, allow, added):
    write("t.py", code)
    write("requirements.txt", lines)
    assert implied(context(image, "python", "t.py", allow=allow)) == added
    assert "error" in gate(image, "python", "t.py", allow=allow).values()


def test_a_line_beside_the_script_brings_its_index_and_its_met_pins(image, write):
    image.add("lib", "1").add("drifted", "2")
    write("t.py", "import private")
    write("requirements.txt", "--extra-index-url https://h.test/simple\nprivate\nlib==1\ndrifted==1\n")
    loaded = context(image, "python", "t.py")
    assert [each.text for each in loaded.case.goal.constraints] == ["lib==1"]
    assert loaded.requested.index_options == [("extra-index-url", "https://h.test/simple")]


@pytest.mark.parametrize(
    ("call", "needed"),
    [
        ("transformers.BitsAndBytesConfig(load_in_4bit=True)", ["bitsandbytes"]),
        ("trl.SFTConfig(optim='paged_adamw_8bit')", ["bitsandbytes"]),
        ("model.from_pretrained('m', attn_implementation='flash_attention_2')", ["flash-attn"]),
        ("trl.SFTConfig(report_to=['wandb', 'mlflow'])", ["wandb", "mlflow"]),
        ("trl.SFTConfig(use_liger_kernel=True, deepspeed={'zero': 2})", ["liger-kernel", "deepspeed"]),
        ("trl.GRPOTrainer(environment_factory=Env)", ["trl", "transformers", "jmespath"]),
        ("trl.SFTConfig(report_to=[], deepspeed=None, use_liger_kernel=False, optim='adamw_torch')", []),
        ("trl.SFTConfig(report_to=args.to, deepspeed=args.deepspeed)", []),
        ("trl.SFTConfig(report_to='wandb' if key else 'none')", []),
        ("transformers.pipeline(device_map='cuda')", ["accelerate"]),
        ("if key: trl.SFTConfig(report_to='wandb')", []),
        ("for _ in trl.SFTConfig(report_to='wandb'): ...", ["wandb"]),
        ("while trl.SFTConfig(report_to='wandb'): ...", ["wandb"]),
        ("match trl.SFTConfig(report_to='wandb'):\n  case _: ...", ["wandb"]),
        ("@trl.SFTConfig(report_to='wandb')\ndef f(): ...", ["wandb"]),
        ("@trl.SFTConfig(report_to='wandb')\nclass C: ...", ["wandb"]),
    ],
)
def test_options_imply_packages(image, write, call, needed):
    image.add("trl", "0.28", files=OPEN_TRL).add("transformers", "4.57.6")
    write("t.py", f"import trl, transformers\n{call}\n")
    loaded = context(image, project=("t.py",), no_rules=True)
    errors = [error for error in loaded.check().errors if error.id != "unknown-name"]
    assert [(error.id, error.subjects[0], error.file, error.line) for error in errors] == [
        ("unmet-option", name, "t.py", 2) for name in needed
    ]
    assert [requirement.name for requirement in loaded.case.goal.implied] == needed


def test_install_adds_what_the_project_needs_and_does_not_record_it(image, index, write):
    image.add("trl", "1.0", files=OPEN_TRL)
    for name in ("wandb", "tqdm", "private"):
        index.add(name, "1")
    write("t.py", "import tqdm, trl\ndef f():\n  import private\ntrl.SFTConfig(report_to='wandb')")
    stopped = image.pinsmith("run", "--no-rules", "--", "python", "t.py")
    assert stopped.code == 125
    assert 't.py:4: report_to="wandb" needs wandb' in stopped.err
    assert "--project t.py" in stopped.err
    result = image.pinsmith("install", "--no-rules", "--project", "t.py", "--json")
    assert result.changes == {"tqdm": (None, "1"), "wandb": (None, "1")}
    assert context(image).snapshot.choices.requirements == ()
    assert not any("private" in str(request) for request in index.requests)


def test_an_error_that_no_plan_repairs_is_told_apart(image):
    add_stack(image)

    def verdict(code):
        options = Options(python=str(image.python), no_rules=True, program=("python", "-c", code))
        return startup.judge(options)

    assert verdict("from transformers import Gone").has_only_errors_in_code
    assert not verdict("from transformers import Gone\nimport wandb").has_only_errors_in_code


@pytest.mark.parametrize(
    ("code", "profile"),
    [
        ("import trl", "trl"),
        ("try:\n  import unsloth\nexcept ImportError: ...", "trl"),
        ("import unsloth, trl", "unsloth-l4"),
        ("def main():\n  import unsloth", "unsloth-l4"),
        ("import subprocess\nsubprocess.run(['python', 'train.py'])", "unsloth-l4"),
        ("import unsloth, trl\ntrl.GRPOTrainer(environment_factory=E)", "unsloth-transformers5"),
    ],
)
def test_auto_follows_the_code(image, write, code, profile):
    write("app.py", code)
    write("train.py", "import unsloth")
    assert context(image, "python", "app.py", profile="auto", gpu="L4").case.goal.profile.name == profile


def test_a_guessed_profile_leaves_a_working_stack_alone(image, index, write):
    image.add("trl", "0.24.0", files=OPEN_TRL).add("transformers", "4.57.6")
    index.add("tqdm", "1")
    write("t.py", "import trl, tqdm")
    outside = ("outside-window", "trl")
    assert gate(image, "python", "t.py", profile="auto")[outside] == "warning"
    assert gate(image, "sh", "start.sh", profile="auto")[outside] == "warning"
    assert gate(image, "python", "t.py", profile="cpu")[outside] == "error"
    result = image.pinsmith("install", "--no-rules", "--profile", "auto", "--project", "t.py", "--json")
    assert result.changes == {"tqdm": (None, "1")}
    assert gate(image, "python", "t.py") == gate(image, "sh", "start.sh") == {}


def test_a_guessed_profile_that_cannot_be_installed_does_not_stop_the_job(image, index):
    result = image.pinsmith("run", "--profile", "auto", "--install", "--", "sh", "-c", "exit 7")
    assert result.code == 7
    assert "the install failed" in result.err


def test_run_without_a_project_loads_no_reader_of_projects(image):
    command = (sys.executable, "-X", "importtime", "-m", "pinsmith", "run", "--python", image.python, "--")
    assert "pinsmith.project" not in run(*command, "true").err
    assert "pinsmith.project" in run(*command, "python", "-c", "pass").err


def test_a_floor_that_one_feature_needs_binds_only_a_project_that_uses_it(image, write):
    image.add("trl", "1.20.0", files=OPEN_TRL).add("transformers", "4.57.6")
    write("sft.py", "import trl\ntrl.SFTTrainer(model)")
    write("grpo.py", "import trl\ntrl.GRPOTrainer(environment_factory=Env)")
    assert "error" not in gate(image, "python", "sft.py", profile="auto").values()
    assert gate(image, "python", "grpo.py", profile="auto")["unmet-option", "transformers"] == "error"


def test_auto_takes_a_profile_that_reaches_the_model(image, write):
    write("model/config.json", '{"model_type": "cohere_asr_v2"}')  # from transformers 5.27
    assert context(image, profile="auto", gpu="L4", model="model").case.goal.profile.name == "trl"


@pytest.mark.parametrize(
    ("code", "severity"),
    [
        ("from trl import SFTTrainer, SFTConfig", "warning"),
        ("import trl\ntrl.SFTTrainer()", "warning"),
        ("from trl import SFTTrainer\ndef later():\n  from trl import GRPOTrainer", "error"),
        ("import trl\ntrl.SFTTrainer()\ntrl.GRPOTrainer()", "error"),
        ("from trl import SFTTrainer\nimport trl.trainer.grpo_trainer", "error"),
        ("from trl import *", "error"),
        ("import trl", "error"),
        ("from trl import SFTTrainer\nimport wrapper", "error"),
    ],
)
def test_a_break_in_one_part_does_not_stop_a_job_that_uses_only_the_others(image, write, code, severity):
    image.add("trl", "1", files=OPEN_TRL).add("wrapper", "1", ["trl"])
    rule = write("r.toml", RULE.format("trl") + 'spares = ["trl.SFTTrainer", "trl.SFTConfig"]\n')
    write("train.py", code)
    assert gate(image, "python", "train.py", rules=(str(rule),))["trl-breaks", "trl"] == severity


@pytest.mark.parametrize(
    ("torch", "call", "needed"),
    [
        ("2.10.0", "export(model)", ["onnxscript"]),
        ("2.10.0", "export(model, dynamo=False)", []),
        ("2.8.0", "export(model)", []),
        ("2.8.0", "export(model, dynamo=True)", ["onnxscript"]),
    ],
)
def test_a_call_alone_may_imply_a_package(image, write, torch, call, needed):
    image.add("torch", torch, files={"torch/onnx.py": "def export(model, dynamo=None): ..."})
    write("t.py", f"import torch\ntorch.onnx.{call}")
    implied = context(image, project=("t.py",), no_rules=True).case.goal.implied
    assert [requirement.name for requirement in implied] == needed


def test_a_module_that_the_indexs_package_lacks_is_not_installed_from_there(image, write):
    image.add("axolotl", "0.21").add("cut-cross-entropy", "25.1.1")
    write(
        "c.yml", "base_model: m\ndatasets: [a]\nsequence_len: 9\nplugins: [axolotl.x.CutCrossEntropyPlugin]"
    )
    loaded = context(image, project=("c.yml",), no_rules=True, offline=True)
    assert ["fork" in error.fix for error in loaded.check().errors] == [True]
    assert loaded.case.goal.implied == ()


def test_the_scripts_that_a_shell_script_starts_are_the_job(image, write):
    image.add("lib", "2.0")
    write("all.sh", 'python a.py\nif [ -n "$(date)" ]; then python sub/b.py; fi')
    write("a.py", "from lib import gone")
    write("sub/b.py", "import helper")
    write("sub/helper.py", "from lib import old")
    findings = context(image, program=("bash", "all.sh"), no_rules=True).check().findings
    assert [(each.file, each.severity, each.may_still_run) for each in findings[:1]] == [
        ("a.py", "error", True)
    ]
    assert [(each.file, each.severity) for each in findings[1:]] == [("sub/helper.py", "warning")]


@pytest.mark.parametrize(
    ("saved_with", "ids"), [("5.2.0", ["saved-by-other-release"]), ("4.60.0", []), ("", [])]
)
def test_a_config_of_a_newer_major_release_gets_a_warning(image, write, saved_with, ids):
    image.add("transformers", "4.57.6", files={"transformers/__init__.py": "AutoConfig = None"})
    write("tuned/config.json", json.dumps({"transformers_version": saved_with}))
    write("t.py", "from transformers import AutoConfig\nAutoConfig.from_pretrained('tuned')")
    assert [each.id for each in context(image, project=("t.py",), no_rules=True).check().warnings] == ids

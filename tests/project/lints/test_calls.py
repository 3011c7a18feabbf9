import shutil
from textwrap import dedent

import pytest

from tests.project.stack import add_stack

SFT = "from trl import SFTConfig, SFTTrainer\n"


@pytest.mark.parametrize(
    ("code", "kind", "fix"),
    [
        (SFT + "SFTTrainer(m, tokenizer=t)", "keyword", "write processing_class= in place of tokenizer="),
        (SFT + "SFTTrainer(m, packing=True)", "keyword", "pass packing to SFTConfig, and that as args="),
        (
            SFT + "SFTTrainer(m, max_seq_length=9)",
            "keyword",
            "pass max_length to SFTConfig, and that as args=",
        ),
        (
            SFT + "SFTConfig(max_seq_length=9, **more)",
            "keyword",
            "write max_length= in place of max_seq_length=",
        ),
        (SFT + "SFTConfig(learnign_rate=1)", "keyword", "did you mean learning_rate?"),
        (
            SFT + "def f(): return [SFTConfig(evaluation_strategy='no')]\nfire.Fire(f)",
            "keyword",
            "write eval_strategy=",
        ),
        ("import trl as t\nt.trainer.KTOTrainer(beta=1, args=a, gamma=1)", "keyword", "remove gamma"),
        ("from trl import helper as h\nh(model=m, strict=True, loose=1)", "keyword", "remove loose"),
        (
            "pass\nfrom trl import ORPOTrainer",
            "name",
            "write `from trl.experimental.orpo import ORPOTrainer`",
        ),
        (
            "pass\nfrom trl import DataCollatorForCompletionOnlyLM",
            "name",
            "use a prompt and completion dataset",
        ),
        ("import trl\ntrl.SFTTrainr(a=1)", "name", "did you mean SFTTrainer?"),
        ("pass\nimport trl.gone.deeper", "name", "remove it, or install a trl that it works with"),
        ("from transformers import (AutoModel,\n AdamW)", "name", "use torch.optim.AdamW"),
    ],
)
def test_what_the_installed_source_lacks_is_an_error_with_its_replacement(stack, check, code, kind, fix):
    found = check(code)
    assert found.rows == [(f"unknown-{kind}", "error", "p/t.py:2")]
    assert found.fixes[0].startswith(fix)


@pytest.mark.parametrize(
    "code",
    [
        "from transformers import AutoModel, Forgotten, OddlyNamed, OnlyListed, BertTokenizerFast, __file__",
        "from transformers import Trainer\nTrainer(tokenizer=t)",
        "from trl import Open, Wrapped\nOpen(anything=1)\nWrapped(anything=1)",
        "from trl.dynamic import anything",
        SFT + "SFTConfig(output_dir='x', packing=True).anything(a=1)\nSFTTrainer.anything(a=1)",
        SFT + "try:\n  SFTTrainer(tokenizer=t)\nexcept TypeError:\n  SFTTrainer(old=t)",
        SFT + "if Version(trl_version) < OLD:\n  SFTTrainer(tokenizer=t)",
        SFT + "def f():\n  if is_new_version():\n    return\n  SFTTrainer(tokenizer=t)",
        SFT + "if False:\n  SFTTrainer(tokenizer=t)",
        SFT + "class SFTTrainer(SFTTrainer): ...\nSFTTrainer(tokenizer=t)",
        SFT + "def f(SFTTrainer): SFTTrainer(tokenizer=t)",
        SFT + "SFTTrainer.__init__ = mine\nSFTTrainer(tokenizer=t)",
        "import trl\nx = trl.Gone if hasattr(trl, 'Gone') else None",
        "import trl\ntrl.Mine = 1\nprint(trl.Mine, '\\d')",
        "try:\n  from trl import Gone\nexcept ImportError:\n  Gone = None",
    ],
)
def test_nothing_is_said_where_it_works_or_cannot_be_known(stack, check, code):
    assert check(code).rows == []


def test_a_fault_on_one_branch_is_a_warning(stack, check):
    found = check(SFT + "def go():\n  SFTTrainer(tokenizer=t)\nif mode == 'sft':\n  go()")
    assert found.rows == [("unknown-keyword", "warning", "p/t.py:3")]


def test_a_catch_all_that_raises_again_guards_nothing(stack, check):
    found = check(SFT + "try:\n  SFTTrainer(tokenizer=t)\nexcept Exception:\n  log()\n  raise")
    assert found.rows == [("unknown-keyword", "error", "p/t.py:3")]


def test_a_local_module_of_the_same_name_is_not_the_library(stack, check):
    assert check({"t.py": "from trl import Mine", "trl.py": "Mine = 1"}).rows == []


@pytest.mark.parametrize(
    ("unsloth", "call", "expected"),
    [
        ("2026.4.8", "SFTTrainer(tokenizer=t, args=SFTConfig(max_seq_length=9))", []),
        ("2026.4.8", "SFTTrainer(args=a, packing=True)", ["ignored-keyword"]),
        ("2026.4.8", "SFTTrainer(packing=True)", ["unknown-keyword"]),
        ("2026.4.8", "SFTConfig(typo=1)", ["unknown-keyword"]),
        ("2026.10.9", "SFTTrainer(args=a, packing=True, max_seq_length=9)", []),
        ("2026.10.9", "SFTConfig(typo=1)", ["ignored-keyword"]),
    ],
)
def test_unsloths_patches_reach_the_modules_that_a_script_imports(image, check, unsloth, call, expected):
    add_stack(image, unsloth=unsloth)
    found = check({"t.py": "import unsloth\nimport steps", "steps.py": SFT + call})
    assert [finding.id for finding in found.findings] == expected


def test_a_saved_list_is_held_against_the_table_of_changes(check, write):
    write("list.txt", "trl==0.24.0\ntransformers==4.57.6\n")
    found = check(SFT + "SFTTrainer(tokenizer=t, anything=1)\nSFTConfig(warmup_ratio=1)", on="list.txt")
    assert found.rows == [("unknown-keyword", "error", "p/t.py:2")]
    assert "only known changes" in found.skipped


def test_a_script_that_brings_another_release_is_not_held_against_this_one(stack, check):
    found = check("# /// script\n# dependencies = ['trl==0.11']\n# ///\n" + SFT + "SFTTrainer(tokenizer=t)")
    assert found.rows == [("unmet-requirement", "warning", "p/t.py:2")]
    assert "p/t.py runs with another trl" in found.skipped


LIB = {
    "lib/__init__.py": dedent("""
        from .late import start
        def score(a, b, *, new=1): ...
        class Base:
            def __init__(self, size=1): ...
            def fit(self, rows):
                for row in rows:
                    self.step(row, batch=1)
            def step(self, row, batch=0): ...
            def on_end(self): ...
        """),
    "lib/late.py": "def start():\n    import lib\n    lib.started = True",
}
CLASS = "class Mine(lib.Base):\n"


@pytest.fixture
def lib(image):
    return image.add("lib", "2.0", files=LIB)


@pytest.mark.parametrize(
    ("code", "what"),
    [
        ("lib.gone.deeper(a=1)", "lib 2.0 has no gone"),
        ("lib.Base.gone", "lib 2.0 has no gone in lib.Base"),
        ("model = lib.Base()\nmodel.predict()", "lib 2.0 has no predict in lib.Base"),
        ("lib.Base().fit(rows, epochs=1)", "fit of lib 2.0 takes no epochs="),
        ("lib.score(1, 2, 3)", "score of lib 2.0 does not take 3 positional arguments"),
        (CLASS + "  pass\nMine(old=1)", "Base of lib 2.0 takes no old="),
        (CLASS + "  def __init__(self): super().__init__(old=1)\nMine()", "Base of lib 2.0 takes no old="),
        (CLASS + "  def step(self, row): ...\nMine()", "lib 2.0 passes batch= to step, which Mine.step does"),
        (CLASS + "  def on_end(self): lib.gone\nMine()", "lib 2.0 has no gone"),
        ("@app.get('/')\ndef page(): lib.gone", "lib 2.0 has no gone"),
        ("def inner(): lib.gone\ndef outer(): inner()\nrun(callback=outer)", "lib 2.0 has no gone"),
    ],
)
def test_every_kind_of_use_of_any_library_is_checked(lib, check, code, what):
    (finding,) = check(f"import lib\n{code}").findings
    assert finding.severity == "error"
    assert finding.what.startswith(what)


@pytest.mark.parametrize(
    "code",
    [
        "lib.started",
        "lib.gone = 1\nlib.gone",
        "setattr(lib, 'gone', 1)\nlib.gone",
        "model = lib.Base()\nmodel.predict = print\nmodel.predict()",
        "model = lib.Base()\nmodel = wrap(model)\nmodel.predict()",
        "[lib.gone for lib in others]",
        "run(lambda lib: lib.gone)",
        "lib.score(*rows, 1, 2)",
        "sys.exit(0)\nlib.gone",
        CLASS + "  def step(self, row, **more): ...\nMine()",
        CLASS + "  def step(self, row): ...\n  def fit(self, rows): ...\nMine()",
        CLASS + "  def __init__(self, old): ...\nMine(old=1)",
    ],
)
def test_a_use_that_may_work_is_not_reported(lib, check, code):
    assert check(f"import lib\n{code}").rows == []


@pytest.mark.parametrize(
    "code",
    [
        "def unused(): lib.gone",
        "def eval(): lib.gone\ndef score(): ...\nmodel.eval()",
        "def score(): lib.gone\nlib.score(1, 2)",
        "def inner(): lib.gone\ndef unused(): inner()",
        CLASS + "  def export(self): lib.gone\nMine()",
        CLASS + "  def step(self, row): ...",
        "try:\n  from lib import Gone\nexcept ImportError:\n  pass\nGone.load(path=1)",
    ],
)
def test_code_that_the_job_is_not_seen_to_reach_gets_a_warning(lib, check, code):
    assert [finding.severity for finding in check(f"import lib\n{code}").findings] == ["warning"]


@pytest.mark.parametrize(
    ("code", "may_still_run"),
    [
        ("def main(): lib.gone\nmain()", False),
        ("for path in found:\n  lib.gone", True),
        ("if done:\n  sys.exit(0)\nlib.gone", True),
        ("def main(): lib.gone\nfire.Fire(main)", True),
    ],
)
def test_only_a_line_that_must_run_can_stop_a_job(lib, check, code, may_still_run):
    (finding,) = check(f"import lib\n{code}").findings
    assert (finding.severity, finding.may_still_run) == ("error", may_still_run)


@pytest.mark.parametrize("call", ["import util\nutil.work()", "from util import work as go\ngo()"])
def test_a_function_of_another_file_is_reached_by_its_name(lib, check, call):
    found = check({"t.py": call, "util.py": "import lib\ndef work(): lib.gone\ndef idle(): lib.old"})
    assert [finding.severity for finding in found.findings] == ["error", "warning"]


def test_a_copy_of_a_library_on_the_projects_own_path_is_not_the_installed_one(lib, check):
    files = {"t.py": "import sys\nsys.path.insert(0, 'old')\nfrom lib import gone", "old/lib/a.py": ""}
    assert check(files).rows == []


def test_what_was_read_before_is_read_again_once_the_script_or_the_image_changes(lib, check):
    assert check("import lib\nlib.score").rows == []
    assert len(check("import lib\nlib.scorn").rows) == 1
    shutil.rmtree(lib.site / "lib-2.0.dist-info")
    lib.add("lib", "3.0", files={"lib/__init__.py": ""})
    assert len(check("import lib\nlib.score").rows) == 1


def test_a_removed_pipeline_task_names_both_ways_out(image, check):
    image.add("transformers", "5.1.0", files={"transformers/__init__.py": "def pipeline(task): ..."})
    (finding,) = check("from transformers import pipeline\npipeline('summarization')").findings
    assert finding.what == 'pipeline of transformers 5.1.0 has no "summarization"'
    assert finding.fix.endswith("or install 'transformers<5'")

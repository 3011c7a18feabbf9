import pytest

from pinsmith.checks.gate import check
from pinsmith.diagnosis import causes
from pinsmith.diagnosis.known_causes import Support
from pinsmith.knowledge import symptoms
from pinsmith.knowledge.rules import Fix, Rule
from pinsmith.source.module_index import ModuleIndex
from tests.support.cases import case

RULE = Rule(
    "asker-meets-base-2",
    "It fails.",
    when=("asker<2", "base>=2"),
    symptom=("name 'log...' is not defined",),
    fixes=(Fix(install=("base<2",)),),
)
PAIR = {"asker==1.0": ["base"], "base==2.0": []}


def traceback(error, *packages, source="call()", function="run"):
    files = ["train.py", *(f"/env/site-packages/{name}/core.py" for name in packages)]
    frames = "".join(f'  File "{file}", line 1, in {function}\n    {source}\n' for file in files)
    return f"Traceback (most recent call last):\n{frames}{error}\n"


def explain(log, packages=PAIR, **more):
    examined = case(packages, **more)
    return causes.explain(log, ModuleIndex(examined), check(examined))


def first(log, packages=PAIR, **more):
    cause = explain(log, packages, **more).causes[0]
    return cause.finding.id, cause.finding.subjects, cause.confirmed


def test_a_rules_symptom_is_confirmed_by_an_image_in_which_the_rule_fires():
    log = traceback("NameError: name 'logger' is not defined", "asker")
    assert first(log, rules=[RULE]) == (RULE.id, ("asker", "base"), True)


def test_it_is_unconfirmed_where_the_image_lacks_the_packages():
    log = traceback("NameError: name 'logger' is not defined", "asker")
    assert first(log, {}, rules=[RULE]) == (RULE.id, ("asker", "base"), False)


def test_it_is_ruled_out_where_the_versions_are_others():
    log = traceback("NameError: name 'logger' is not defined", "asker")
    found = explain(log, {"asker==1.0": [], "base==1.0": []}, rules=[RULE]).causes
    assert [(c.finding.id, c.support) for c in found] == [
        ("fails-inside", Support.TRACEBACK),
        (RULE.id, Support.RULED_OUT),
    ]


def test_the_same_words_from_the_users_own_code_are_not_the_rules():
    assert not explain(traceback("NameError: name 'logger' is not defined"), rules=[RULE]).causes


@pytest.mark.parametrize(
    ("error", "through", "id"),
    [
        ("ImportError: cannot import name 'x' from 'base.utils' (/a/b.py)", ["asker"], "missing-name"),
        ("ModuleNotFoundError: No module named 'base.ops'", ["asker"], "missing-name"),
        ("AttributeError: module 'base' has no attribute 'x'", ["asker"], "missing-name"),
        ("ImportError: Found an incompatible version of base.", ["asker"], "refused-version"),
        ("TypeError: 'bool' object is not iterable", ["asker", "base"], "fails-inside"),
    ],
)
def test_with_no_rule_the_asker_and_the_provider_are_named(error, through, id):
    assert first(traceback(error, *through))[:2] == (id, ("asker", "base"))


def test_a_lazy_loaders_frames_are_not_taken_for_the_asker():
    log = traceback("AttributeError: module 'base' has no attribute 'x'", "asker", "base")
    head, _, tail = log.rpartition("in run")
    assert first(f"{head}in __getattr__{tail}")[1] == ("asker", "base")


def test_nor_is_a_wrapper_that_hands_a_lookup_on():
    error = "AttributeError: 'LlamaForCausalLM' object has no attribute 'gone'"
    lookup = '  File "/env/site-packages/peft/model.py", line 1, in __getattr__\n'
    log = (
        f"Traceback (most recent call last):\n{lookup}{error}\n"
        "During handling of the above exception, another exception occurred:\n"
        + traceback(lookup + error, "asker")
    )
    assert first(log, {**PAIR, "peft==1.0": [], "transformers==5.2": []})[1] == ("asker", "transformers")


def test_the_root_of_a_chain_is_blamed_and_not_its_last_line():
    log = "\nThe above exception was the direct cause of the following exception:\n\n".join(
        [
            traceback("AttributeError: module 'base' has no attribute 'x'", "asker"),
            traceback("ModuleNotFoundError: Could not import module 'Thing'.", "outer"),
        ]
    )
    assert first(log, {**PAIR, "outer==1.0": []})[1] == ("asker", "base")


@pytest.mark.parametrize(
    ("line", "packages", "subjects"),
    [
        ("ImportError: cannot import name 'x' from 'base'", PAIR, ("base", "asker")),
        ("cannot import name 'x' from 'base'", PAIR, ("base", "asker")),
        ("ImportError:\xa0cannot\xa0import\xa0name\xa0'x'\xa0from\xa0'base'", PAIR, ("base", "asker")),
        (
            "TypeError: Accelerator.f() got an unexpected keyword argument 'x'",
            {"accelerate==1.0": []},
            ("accelerate",),
        ),
        ("ModuleNotFoundError: No module named 'yaml'", {}, ("pyyaml",)),
        ("ModuleNotFoundError: No module named 'distutils'", {}, ("python",)),
        (
            "ImportError: /x/site-packages/base/_C.so: undefined symbol: _ZN3c105Error",
            PAIR,
            ("base", "torch"),
        ),
        (
            "ValueError: numpy.dtype size changed, may indicate binary incompatibility",
            {"numpy==2.0": []},
            ("numpy",),
        ),
    ],
)
def test_one_line_and_the_image_are_enough(line, packages, subjects):
    assert first(line, packages)[1] == subjects


def test_a_declared_conflict_that_the_error_points_at_is_the_cause():
    packages = {"asker==1.0": ["base<2"], "base==2.0": [], "other==1.0": ["absent"]}
    found = explain("AttributeError: module 'base' has no attribute 'x'", packages).causes
    assert [(c.finding.key, c.confirmed) for c in found] == [(("version-conflict", "base"), True)]


@pytest.mark.parametrize(("gpu", "confirmed"), [("12.0", True), ("8.9", False), (None, False)])
def test_a_missing_kernel_is_confirmed_by_the_gpu(gpu, confirmed):
    line = "RuntimeError: CUDA error: no kernel image is available for execution on the device"
    assert first(line, {"torch==2.5.1+cu121": []}, gpu=gpu) == (
        "torch-gpu-architecture",
        ("torch", "gpu"),
        confirmed,
    )


@pytest.mark.parametrize(
    ("torch", "more", "id"),
    [
        ("2.6.0+cpu", {"gpu": "L4"}, "torch-cpu-only"),
        ("2.11.0+cu130", {"gpu": "L4", "driver": "555.42"}, "torch-driver"),
        ("2.10.0+cu128", {"gpu": "none"}, "no-gpu"),
    ],
)
def test_the_image_says_why_torch_sees_no_gpu(torch, more, id):
    found = first("RuntimeError: No CUDA GPUs are available", {f"torch=={torch}": []}, **more)
    assert (found[0], found[2]) == (id, True)


@pytest.mark.parametrize(
    ("log", "id"),
    [
        (
            traceback("ValueError: The specified `eos_token` ('<EOS_TOKEN>') is not found", "trl"),
            "unsloth-imported-late",
        ),
        (
            "ValueError: Unsloth: The `formatting_func` should return a list of strings.",
            "formatting-func-gets-a-batch",
        ),
        (
            traceback("AttributeError: 'list' object has no attribute 'strip'", "trl", "../../mine").replace(
                "/env/site-packages/../../", ""
            ),
            "reward-gets-message-lists",
        ),
        ("error: Failed to build `future==0.4.1`", "old-future-does-not-build"),
    ],
)
def test_faults_of_the_script_and_the_build_are_known(log, id):
    assert first(log, {"trl==0.24.0": []})[0] == id


@pytest.mark.parametrize(
    "log",
    [
        "ZeroDivisionError: division by zero",
        "FileNotFoundError: [Errno 2] No such file or directory: 'data.json'",
        "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2 GiB",
        "step 10: loss 1.5",
        traceback("KeyError: 'label'"),
        traceback("AttributeError: 'list' object has no attribute 'strip'"),
        traceback("ModuleNotFoundError: No module named 'my_helpers'"),
        traceback("ValueError: bad input", "base", source="raise ValueError('bad input')"),
        "UserWarning: operator torchvision::nms does not exist\n" + traceback("KeyError: 'label'"),
    ],
)
def test_an_unrelated_error_has_no_cause_even_in_a_broken_image(log):
    broken = {"torch==2.10.0+cu128": [], "torchvision==0.26.0": ["torch==2.11.0"], **PAIR}
    assert not explain(log, broken, gpu="L4").causes


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("a (x) b", True),
        ("a (x)\nb", False),
        ("b a (", False),
        ("a (\na ( b", True),
        ("a (" * 500_000, False),
    ],
    ids=range(5),
)
def test_a_symptom_is_literal_text_within_one_line(text, shown):
    assert symptoms.shows(text, ["a (...b"]) is shown


THROUGH_A_DECORATOR = """Traceback (most recent call last):
  File "/work/job.py", line 12, in <module>
    {0}(model, {1}=8)
  File "/env/site-packages/transformers/utils/deprecation.py", line 172, in wrapped_func
    return func(*args, **kwargs)
TypeError: {0}.__init__() got an unexpected keyword argument '{1}'
"""


@pytest.mark.parametrize(
    ("packages", "fix"),
    [({}, "pass max_length to SFTConfig"), ({"trl==0.15.0": []}, "pass max_seq_length to SFTConfig")],
)
def test_a_changed_keyword_is_traced_through_a_decorator_to_the_users_line(packages, fix):
    [cause] = explain(THROUGH_A_DECORATOR.format("SFTTrainer", "max_seq_length"), packages).causes
    finding = cause.finding
    assert (finding.subjects, finding.file, finding.line) == (("trl",), "/work/job.py", 12)
    assert finding.fix.startswith(fix)


def test_a_removed_name_gets_its_replacement():
    log = traceback("ImportError: cannot import name 'AdamW' from 'transformers' (/a/b.py)")
    assert explain(log, {"transformers==5.0": []}).causes[0].finding.fix == "use torch.optim.AdamW"

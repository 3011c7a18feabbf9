import os
from collections import Counter
from dataclasses import replace

import pytest
from packaging.version import Version

from pinsmith.base.versions import name_in, requirement, specifier, within
from pinsmith.checks.finding import Finding
from pinsmith.checks.rules import check, fires
from pinsmith.knowledge import rules, toml
from pinsmith.knowledge.job import Job
from tests.support.cases import case
from tools.prove import by_source, proofs, results

RULES = rules.shipped()
LOUD = [rule for rule in RULES if not rule.quiet]


def failing(test, among=RULES):
    return [rule.id for rule in among if not test(rule)]


def samples(*ranges):
    """Versions at, and on each side of, every boundary."""
    edges = {Version(clause.version.removesuffix(".*")).base_version for each in ranges for clause in each}
    return ["0.0.0.1", "9999", *edges, *(f"{edge}.0.0.1" for edge in edges)]


def overlap(*requirements):
    ranges = [requirement(text).specifier for text in requirements]
    return any(all(within(version, each) for each in ranges) for version in samples(*ranges))


def clears(rule, fix):
    when = {name_in(text): text for text in rule.when}
    states = {name: "unset" if value is None else value for name, value in fix.env}
    still = {"set": lambda v: v != "unset", "unset": lambda v: v == "unset", "true": lambda v: v == "1"}
    still["false"] = lambda v: v != "1"
    return (
        any(name in when for name in fix.remove)
        or any(name_in(text) in rule.absent for text in fix.install)
        or any(name_in(text) in when and not overlap(text, when[name_in(text)]) for text in fix.install)
        or any(name in rule.env and not still[rule.env[name]](value) for name, value in states.items())
    )


def test_all_are_valid():
    assert rules.load(os.path.join(toml.SHIPPED, "rules")) == RULES


def test_ids_are_unique_across_files():
    assert [name for name, count in Counter(rule.id for rule in RULES).items() if count > 1] == []


def test_each_has_a_symptom_a_source_and_a_way_out():
    assert failing(lambda rule: rule.symptom and rule.source and (rule.fixes or rule.advice)) == []


def test_none_has_more_than_four_subjects():
    assert failing(lambda rule: len(rule.subjects) <= 4) == []


def test_no_range_is_empty():
    assert failing(lambda rule: all(map(overlap, rule.when))) == []
    ranges = [specifier(text) for rule in RULES for text in (rule.gpu, rule.python, rule.cuda) if text]
    assert all(any(within(version, each) for version in samples(each)) for each in ranges)


def test_every_fix_clears_its_own_rule():
    assert failing(lambda rule: all(clears(rule, fix) for fix in rule.fixes), LOUD) == []


def test_the_first_fix_leaves_torch_alone_where_any_does():
    def in_order(rule):
        moves = ["torch" in map(name_in, fix.install) for fix in rule.fixes]
        return moves == sorted(moves)

    assert failing(in_order) == []


def test_exactly_the_rules_known_by_a_run_have_a_proof():
    assert {rule.id for rule in RULES if rule.known == "run"} == set(proofs.load())


def test_exactly_the_rules_known_by_source_have_only_that_proof():
    assert {
        rule.id for rule in RULES if rule.known == "source"
    } == by_source.load().keys() - proofs.load().keys()
    assert {id for id, result in results.load().items() if "read" in result} == by_source.load().keys()


def test_a_rule_that_stops_a_job_was_proven_at_both_ends_of_the_ranges_that_it_has_now():
    proven = {id: result["when"] for id, result in results.load().items()}
    stopping = [rule for rule in LOUD if rule.severity == "error" and not rule.is_unproven]
    bound = [*stopping, *(rule for rule in RULES if rule.id in proven)]
    assert failing(lambda rule: proven.get(rule.id) == results.ranges(rule), bound) == []


def severities(pins, rules=RULES, names=(), **more):
    """Of the rules that fire for a job that uses these names, or else all the packages."""
    env = {name: None for rule in RULES for name in rule.env} | more.pop("env", {})
    needs = {"trl": ["transformers"]}
    image = case({pin: needs.get(name_in(pin), ()) for pin in pins.split()}, rules=rules, env=env)
    packages = {name.partition(".")[0] for name in names} or image.snapshot.packages
    goal = replace(image.goal, job=Job(packages=frozenset(packages), names=frozenset(names)))
    found = check(replace(image, goal=goal, **more))
    return {each.id: each.severity for each in found if isinstance(each, Finding)}


def test_a_rule_with_no_proof_is_a_warning_but_a_plan_and_a_users_own_rule_keep_their_error():
    pins, id = "unsloth-zoo==2025.11.3 peft==0.18.0", "unsloth-zoo-misses-peft-constant"
    assert severities(pins) == {id: "warning"}
    assert severities(pins, is_predicted=True) == {id: "error"}
    assert severities(pins, rules.load(os.path.join(toml.SHIPPED, "rules", "unsloth.toml"))) == {id: "error"}


@pytest.mark.parametrize(
    ("names", "severity"),
    [
        (["transformers.AutoTokenizer"], "warning"),
        (["transformers.AutoTokenizer", "lightning.Trainer"], "warning"),
        (["transformers.Seq2SeqTrainer"], "error"),
        (["transformers.Trainer.train"], "error"),
        (["trl.SFTTrainer"], "error"),
        ([], "error"),
    ],
)
def test_a_rule_about_a_name_binds_only_a_job_that_uses_it(names, severity):
    found = severities("transformers==4.36.2 accelerate==1.0.0 lightning==2.5.0 trl==0.9.4", names=names)
    assert found == {"trainer-passes-dispatch-batches": severity}


@pytest.mark.parametrize(("name", "is_met"), [("trl.DPOTrainer", True), ("trl.SFTTrainer", False)])
def test_a_warning_about_one_trainer_is_acted_on_where_the_job_uses_it(name, is_met):
    image = case({"trl==0.12.1": ["transformers"], "transformers==5.14.1": []}, rules=RULES)
    goal = replace(image.goal, job=Job(packages=frozenset(["trl"]), names=frozenset([name])))
    found = {each.id: each for each in check(replace(image, goal=goal)) if isinstance(each, Finding)}
    assert found["trl-imports-vision2seq-mapping"].may_still_run == is_met


@pytest.mark.parametrize(
    ("pins", "env", "fired"),
    [
        ("xformers==0.0.29.post3 flash-attn==2.7.4.post1", {}, 0),
        ("transformers==4.57.6 tensorflow==2.19.0", {"USE_TORCH": "1"}, 0),
        ("transformers==4.57.6 tensorflow==2.19.0", {}, 1),
        ("deepspeed==0.9.5 torch==2.4.0", {}, 0),
        ("transformers==4.57.0 torchao==0.8.0", {}, 0),
        ("pytorch-lightning==1.8.6 setuptools==82.0.0", {}, 1),
        ("pyannote-audio==3.1.1 torchaudio==2.9.0", {}, 1),
        ("wandb==0.15.3 sentry-sdk==3.1.0", {}, 1),
        ("gradio==4.8.0 fastapi==0.113.0", {}, 0),
        ("gradio==4.42.0 fastapi==0.117.0", {}, 0),
        ("gradio-client==0.10.1 pydantic==2.14.4", {}, 0),
    ],
)
def test_the_ends_that_were_once_wrong(pins, env, fired):
    assert len(severities(pins, env=env)) == fired


@pytest.mark.parametrize(
    "moved",
    [
        "unsloth==2026.4.8 unsloth-zoo==2026.4.9 transformers==4.57.6 trl==0.24.0 datasets==4.3.0"
        " peft==0.19.1 torchao==0.17.0 huggingface-hub==0.36.2",
        "unsloth==2026.10.9 transformers==4.57.6 trl==0.24.0 datasets==4.3.0"
        " peft==0.22.0 torchao==0.18.0 huggingface-hub==0.36.2",
        "unsloth==2026.10.9 transformers==5.17.0 trl==1.14.2 datasets==4.8.5"
        " peft==0.22.0 torchao==0.18.0 huggingface-hub==1.33.0",
    ],
)
def test_none_fires_on_a_set_that_trains(moved):
    fixed = "torch==2.10.0+cu128 torchvision==0.25.0 triton==3.6.0 accelerate==1.13.0 bitsandbytes==0.49.2"
    env = {name: None for rule in RULES for name in rule.env} | {"HF_HUB_ENABLE_HF_TRANSFER": "0"}
    image = case(dict.fromkeys(f"{fixed} numpy==2.4.4 {moved}".split(), ()), gpu="L4", env=env)
    assert failing(lambda rule: fires(image, rule) is False, LOUD) == []

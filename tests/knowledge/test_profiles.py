import pytest

from pinsmith.base.errors import BadInput
from pinsmith.knowledge import auto, profiles
from tests.support.cases import case, known
from tests.support.images import pinsmith


def test_a_child_replaces_its_parent_key_by_key(write):
    write("team/base.toml", 'format = 1\nextends = "unsloth-l4"\n[env]\nA = "1"')
    text = (
        'format = 1\nextends = "base.toml"\n[packages.Unsloth_Zoo]\nversions = ">=2026.5"\n[env]\nA = false'
    )
    profile = profiles.load(str(write("team/mine.toml", text)))
    zoo = profile.windows["unsloth-zoo"]
    assert (zoo.versions, zoo.no_deps, profile.gpu) == (">=2026.5", True, "L4")
    assert profile.env == {"HF_HUB_ENABLE_HF_TRANSFER": "0", "A": None}
    assert (profile.resolved, profile.trained) == (None, "no")  # the parent's record is not the child's


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            '[packages.trl]\nversions = "=>0.18"',
            'p.toml: packages.trl.versions: "=>0.18" is not a version range',
        ),
        ('[packages.trl]\nversion = ">=1"', "packages.trl.version: unknown key\nDid you mean versions?"),
        ('[packages]\ntrl = ">=1"', "packages.trl: should be a table"),
        ('[packages.trl]\nomit = "yes"', "should be true or false"),
        ("[env]\nA = 0", "env.A: cannot be 0"),
        ('[env]\n"A; rm" = "0"', "is not the name of a variable"),
        ('extends = "unslot"', "Did you mean unsloth?"),
        ('extends = "p.toml"', "leads back to this file"),
        ('imports = ["import os"]', "is not an import"),
        ('[[rule]]\nid = "r"\nbreaks = "x"\nwhen = ["a=>1"]', 'rule[r].when: "a=>1" is not a requirement'),
        ("[packages.trl", "not valid TOML"),
    ],
)
def test_a_mistake_is_named_by_file_and_key(write, text, cause):
    with pytest.raises(BadInput) as raised:
        profiles.load(str(write("p.toml", f"format = 1\n{text}")))
    assert cause in str(raised.value)


def test_a_newer_format_asks_for_a_newer_pinsmith(write):
    with pytest.raises(BadInput, match="Upgrade pinsmith"):
        profiles.load(str(write("p.toml", "format = 2")))


@pytest.mark.parametrize("profile", profiles.shipped(), ids=lambda profile: profile.name)
def test_a_shipped_profile_has_floors_reasons_and_a_date(profile):
    assert profile.resolved and profile.description and profile.torch_install
    assert profile.env.keys() <= set(known().machines.variables)  # so any snapshot can be checked against it
    for window in (profile.torch, *profile.windows.values()):
        assert window.reason and (window.omit or ">=" in window.versions), window.name


@pytest.mark.parametrize(
    ("gpu", "image", "floors", "name"),
    [
        ("T4", {}, {}, "unsloth-t4"),
        ("A100", {}, {}, "unsloth-a100"),
        ("A10G", {}, {}, "unsloth-a10g"),
        ("L40S", {"transformers==4.57.6": []}, {}, "unsloth-l4"),
        ("H200", {}, {}, "unsloth-h100"),
        ("B200", {}, {}, "unsloth-blackwell"),
        ("L4", {"transformers==5.5.0": []}, {}, "unsloth-transformers5"),
        ("L4", {"transformers==4.57.6": []}, {"transformers": "5.2"}, "unsloth-transformers5"),
        ("L4", {}, {"transformers": "5.27"}, "trl"),
        ("P100", {}, {}, "trl"),
        ("none", {"transformers==5.5.0": []}, {}, "cpu"),
    ],
)
def test_auto_goes_by_the_gpu_and_transformers(gpu, image, floors, name):
    profile, why = auto.choose(case(image, gpu=gpu).snapshot, floors)
    assert profile.name == name
    assert ("no GPU" if gpu == "none" else gpu) in why


def test_show_prints_a_profile_that_loads_as_the_same_one(write):
    copy = profiles.load(str(write("copy.toml", pinsmith("profiles", "show", "trl-vllm").out)))
    original = profiles.load("trl-vllm")
    assert (copy.windows, copy.torch, copy.imports) == (original.windows, original.torch, original.imports)


def test_validate_passes_what_is_shipped_and_names_a_bad_file(write):
    assert pinsmith("profiles", "validate").code == 0
    result = pinsmith("profiles", "validate", write("p.toml", 'format = 1\ngpu = "L44"'))
    assert result.code == 2 and "L44" in result.err


def test_new_turns_a_working_image_into_a_profile_that_rebuilds_it(image, index, torch_index, tmp_path):
    image.add("torch", "2.9.0+cu126").add("unsloth", "2026.4.8", ["torch", "xformers"]).add("mine", "1.2")
    torch_index.add("torch", "2.9.0+cu126")
    for name, version in (("unsloth", "2026.4.8"), ("unsloth", "2026.4.9"), ("mine", "1.2"), ("mine", "1.3")):
        index.add(name, version, ["torch", "xformers"] * (name == "unsloth"))
    assert image.pinsmith("profiles", "new", "mine", "--no-rules", "--output", "mine.toml").code == 0
    assert image.pinsmith("check", "--strict", "--no-rules", "--profile", "mine.toml").code == 0
    flags = ("--from", "empty", "--python-version", "3.11", "--no-rules", "--profile", "mine.toml")
    assert {
        name: to for name, (_, to) in pinsmith("plan", "--json", *flags).changes.items()
    } == image.versions()


def test_new_refuses_a_broken_image(image):
    assert image.add("trl", "1", ["gone"]).pinsmith("profiles", "new").code == 1


def test_audit_reports_windows_that_upstream_has_passed_and_profiles_that_no_longer_resolve(index, write):
    index.add("app", "1")
    index.add("app", "2")
    capped, dead = (
        write(f"{n}.toml", f'format = 1\n[packages.app]\nversions = "{v}"')
        for n, v in (("a", "<2"), ("b", ">2"))
    )
    result = pinsmith("profiles", "audit", "--json", capped, dead)
    first, second = result.json["audits"]
    assert (first["resolved"], first["moved"]) == (
        {"app": "1"},
        [{"name": "app", "window": "<2", "newest": "2"}],
    )
    assert result.code == 1 and "app>2" in second["failure"]

"""An install gives the predicted image, which passes the check, and a second one changes nothing."""

import random

import pytest

NAMES = ("a", "b", "c", "d", "e")
RANGES = ("", "", ">=2", "<3", "<2", ">=3", "!=2")


def world(chance, image, index):
    """A random index, an image made of some of it regardless of conflicts, and a profile with rules."""
    for number, name in enumerate(NAMES):
        installed = chance.choice(("1", "2", "3", None))
        for version in "123":
            needs = [other + chance.choice(RANGES) for other in NAMES[number + 1 :] if chance.random() < 0.4]
            needs += ["torch" + chance.choice(("", ">=2.6", "<2.10"))] * (chance.random() < 0.3)
            index.add(name, version, needs)
            if version == installed:
                image.add(name, version, needs)
    image.add("torch", "2.10.0+cu128")
    lines = ["format = 1", "[torch]"]
    for name in chance.sample(NAMES, 2):
        lines += [f"[packages.{name}]", f'versions = "{chance.choice(RANGES)}"']
    for number in range(2):
        one, other = chance.sample(NAMES, 2)
        bad = f"{one}=={chance.choice('123')}", f"{other}=={chance.choice('123')}"
        fixes = [[pin.replace("==", "!=")] for pin in bad]
        severity = chance.choice(("error", "warning"))
        lines += ["[[rule]]", f'id = "r{number}"', f"when = {list(bad)}", f"fixes = {fixes}"]
        lines += [f'severity = "{severity}"', 'breaks = "It fails."']
    return "\n".join(lines)


@pytest.mark.parametrize("seed", range(25))
def test_install_gives_the_predicted_image_or_changes_nothing(seed, image, index, write):
    flags = ("--json", "--no-rules", "--profile", write("p.toml", world(random.Random(seed), image, index)))
    before, tree = image.versions(), image.tree()
    known = image.pinsmith("check", *flags).findings

    result = image.pinsmith("install", "--no-verify", "--no-compile", *flags)

    if result.code != 0:
        assert (result.code, image.tree()) == (1, tree), result.err
        assert "error" in known.values()
        return
    assert image.versions() == before | {name: after for name, (_, after) in result.changes.items()}
    assert "torch" not in result.changes
    after = image.pinsmith("check", *flags)
    assert after.code == 0
    declared = {(each["id"], each["subjects"][0]) for each in result.json["side_effects"]}
    assert {key for key in after.findings if key[0] == "version-conflict"} <= known.keys() | declared
    assert image.pinsmith("install", *flags).changes == {}

"""Each file in scenarios/ is an image, an index, a profile, and what installing must do."""

from pathlib import Path

import pytest

from pinsmith.knowledge import toml

SCENARIOS = sorted((Path(__file__).parent / "scenarios").glob("*.toml"))


def fill(add, packages):
    """`"name==version" = [requirements]`, or a table of `requires` and other keywords."""
    for pin, given in packages.items():
        add(*pin.split("=="), **(given if isinstance(given, dict) else {"requires": given}))


@pytest.mark.parametrize("path", SCENARIOS, ids=lambda path: path.stem)
def test_scenario(path, image, index, torch_index, write, monkeypatch):
    scenario = toml.parse(path.read_text(), path.name)
    expect = scenario["expect"]
    fill(image.add, scenario.get("image", {}))
    fill(index.add, scenario.get("index", {}))
    fill(torch_index.add, scenario.get("torch_index", {}))
    if "torch_index" not in scenario:
        torch_index.stop()
    for name, value in scenario.get("env", {}).items():
        monkeypatch.setenv(name, value)
    flags = ["--json", "--no-rules", *scenario.get("flags", [])]
    if "profile" in scenario:
        flags += ["--profile", write("stack.toml", "format = 1\n" + scenario["profile"])]
    before, tree = image.versions(), image.tree()
    command = ["install", "--no-verify", "--no-compile", *flags, *scenario.get("requirements", [])]

    result = image.pinsmith(*command)

    if "error" in expect:
        assert result.code == expect.get("code", 1), result.out + result.err
        for words in expect["error"]:
            assert words in " ".join(result.json["error"].values())
        assert image.tree() == tree
        return
    assert result.code == 0, result.err
    plan = result.json
    assert {name: after or "removed" for name, (_, after) in result.changes.items()} == expect["changes"]
    assert image.versions() == {n: v for n, v in (before | expect["changes"]).items() if v != "removed"}
    assert all(change["reason"] for change in plan["changes"])
    assert [each["subjects"] for each in plan["side_effects"]] == expect.get("side_effects", [])
    assert index.asked_about.isdisjoint(expect.get("never_asked", []))
    assert plan["env"] == expect.get("env", {}) | dict.fromkeys(expect.get("unset", []))
    assert all(words in " ".join(plan["notes"]) for words in expect.get("notes", []))
    reasons = {change["name"]: change["reason"] for change in plan["changes"]}
    for name, words in expect.get("reasons", {}).items():
        assert words in reasons[name]
    for name, reason in expect.get("exact_reasons", {}).items():
        assert reasons[name] == reason
    assert not any(reason.startswith("uv ") for reason in reasons.values()), "a change has no known cause"
    if "steps" in expect:
        assert [step["packages"] for step in plan["steps"]] == expect["steps"]
    if "pinned" in expect:
        assert [pin for step in plan["steps"] if step["index"] for pin in step["packages"]] == expect[
            "pinned"
        ]
        assert torch_index.asked_about <= {"torch", "torchvision", "torchaudio"}

    tree = image.tree()
    again = image.pinsmith(*command, env={"UV_OFFLINE": "1", "UV_NO_CACHE": "1"})
    assert (again.code, again.changes, again.json["ok"], image.tree()) == (0, {}, True, tree)

"""A package that was asked for by name is recent, or the plan says what holds it back."""

import pytest

GPU = ("--gpu", "A100", "--driver", "580.82")


def held(result):
    return {each["name"]: each for each in result.json["held_back"]}


def test_a_recent_release_outranks_the_fewest_changes(image, index):
    image.add("lib", "1")
    index.add("app", "1", ["lib"], date="2024-01-01")
    index.add("app", "2", ["lib>=2"])
    index.add("lib", "2")
    result = image.pinsmith("plan", "--json", "app")
    assert (result.changes, held(result)) == ({"app": (None, "2"), "lib": ("1", "2")}, {})


@pytest.mark.parametrize(
    ("asked", "newer", "reason"),
    [
        ("app<2", {}, "the command line asks for app<2"),
        ("app", {"requires": ["torch==2.11.0"]}, "app 2 needs torch==2.11.0, and the image has torch 2.10.0"),
        ("app", {"requires": ["gone"]}, "no newer release can be installed here"),
    ],
)
def test_what_holds_a_package_back_is_named(image, index, asked, newer, reason):
    image.add("torch", "2.10.0+cu128")
    index.add("app", "1", ["torch"])
    index.add("app", "2", **newer)
    app = held(image.pinsmith("plan", "--json", *GPU, asked))["app"]
    assert (app["version"], app["newest"]) == ("1", "2")
    assert app["reason"].startswith(reason)


@pytest.mark.parametrize(("day", "taken"), [("2025-10-01", "1"), ("2024-01-01", "2")])
def test_a_bystander_holds_a_package_back_for_a_year_at_most(image, index, day, taken):
    image.add("lib", "1").add("viewer", "1", ["lib<2"])
    index.add("app", "1", ["lib"], date=day)
    index.add("app", "2", ["lib>=2"], date="2026-01-01")
    index.add("lib", "2")
    result = image.pinsmith("plan", "--json", "app")
    assert result.changes["app"] == (None, taken)
    if taken == "1":
        assert "the installed viewer 1 needs lib<2" in held(result)["app"]["reason"]
    else:
        assert [finding["id"] for finding in result.json["side_effects"]] == ["version-conflict"]


def test_a_reason_is_printed_once(image, index):
    image.add("torch", "2.10.0+cu128")
    for name, needs in (("app", []), ("tool", ["torch==2.11.0"])):
        index.add(name, "1")
        index.add(name, "2", needs)
    changes, _, rest = " ".join(image.pinsmith("plan", *GPU, "app<2", "tool").out.split()).partition(
        "Not the"
    )
    assert "asks for app<2 (the newest is 2)" in changes and "app" not in rest.partition("changes to")[0]
    assert "tool 1 (the newest is 2): tool 2 needs torch==2.11.0" in rest


def test_a_yanked_release_is_not_the_newest(image, index):
    index.add("app", "1")
    index.yanked[index.add("app", "2").name] = "it is broken"
    assert held(image.pinsmith("plan", "--json", "app")) == {}


def test_a_plan_with_no_changes_asks_no_index(image, index):
    index.add("app", "2")
    result = image.add("app", "1").pinsmith("plan", "--json", "app")
    assert (result.changes, held(result), index.requests) == ({}, {}, [])


def test_plan_builds_no_wheel(image, index, tmp_path):
    mark = tmp_path / "built"
    index.add("app", "1", ["lib"], sdist=True, before_build=f"open({str(mark)!r}, 'w')")
    index.add("lib", "1")
    assert image.pinsmith("plan", "--json", "app").changes == {"app": (None, "1"), "lib": (None, "1")}
    assert not mark.exists()


def test_a_stack_replaces_its_own_pin_that_cannot_be_installed(image, index):
    index.add("axolotl", "0.17", ["zstandard==0.22.0"])
    index.add("zstandard", "0.25.0")
    assert image.pinsmith("install", "--no-verify", "axolotl").code == 0
    assert image.versions() == {"axolotl": "0.17", "zstandard": "0.25.0"}
    assert image.pinsmith("check").code == 0
    assert image.pinsmith("lock", "axolotl").code == 0
    assert image.pinsmith("check", "--forget", "--lock", "pylock.toml").code == 0


def test_a_package_that_is_forced_back_goes_no_further_than_it_must(image, index, write):
    image.add("trainer", "3", ["data"]).add("data", "1")
    index.add("patcher", "1", ["trainer<3"])
    index.add("trainer", "1", ["data"], date="2024-01-01")
    index.add("trainer", "2", ["data>=2"])
    index.add("data", "2")
    profile = write("p.toml", "format = 1\n[packages.data]\n[packages.patcher]\n[packages.trainer]\n")
    assert image.pinsmith("plan", "--json", "--profile", profile).changes["trainer"] == ("3", "2")

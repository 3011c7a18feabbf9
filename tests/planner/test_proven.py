"""A plan goes no further than the proven set, unless it has to."""

import json
from datetime import date, timedelta

import pytest

from pinsmith.base.errors import BadInput
from pinsmith.knowledge import profiles, proven
from pinsmith.output import console
from pinsmith.session import plans
from pinsmith.session.context import load_context
from pinsmith.session.options import Options


@pytest.fixture
def prove(write):
    """Call it with the proven versions of a profile that asks for `app`."""
    write("stack.toml", "format = 1\n[packages.app]\n")

    def write_set(packages, start="empty", day=None, torch="2.10.0", python="3.11.7"):
        head = (
            f'format = 1\nday = {day or date.today()}\npython = "{python}"\ndevice = "CPU"\njobs = ["job"]\n'
        )
        rows = "".join(f"{json.dumps(name)} = {json.dumps(version)}\n" for name, version in packages.items())
        return write(f"proven/stack.{start}.toml", f'{head}[torch]\ntorch = "{torch}"\n[packages]\n{rows}')

    return write_set


@pytest.fixture
def releases(index, prove):
    """app and lib are proven at 1.1, and both have newer releases."""
    for version in ("1.0", "1.1", "1.2", "2.0"):
        index.add("app", version, ["lib>=2"] if version == "2.0" else ["lib"])
        index.add("lib", version)
    prove({"app": "1.1", "lib": "1.1"})
    return index


@pytest.fixture
def plan(image):
    def make(*requirements, profile="stack.toml", **more):
        options = Options(
            str(image.python), profile=profile, no_rules=True, requirements=requirements, **more
        )
        context = load_context(options)
        with plans.index_session(context, console) as session:
            return plans.make(context, session, console)

    return make


def after(plan):
    return {change.name: change.after for change in plan.changes}


def notes(plan):
    return " ".join(plan.notes)


def test_what_is_added_has_the_proven_version(releases, plan):
    made = plan()
    assert after(made) == {"app": "1.1", "lib": "1.1"}
    assert made.notes == (f"Versions follow the set that stack was proven with on {date.today()}.",)


@pytest.mark.parametrize("installed", ["1.0", "1.2"])
def test_what_is_installed_and_fits_stays(releases, image, plan, installed):
    image.add("lib", installed)
    assert after(plan()) == {"app": "1.1"}


def test_a_newer_version_that_must_move_goes_to_the_proven_one(releases, image, plan):
    image.add("lib", "2.0")
    made = plan("lib<2")
    assert after(made) == {"app": "1.1", "lib": "1.1"}
    assert "asks for lib<2" in made.changes[-1].reason


def test_the_proven_version_does_not_break_a_bystander(releases, image, plan):
    image.add("lib", "2.0").add("viewer", "1.0", ["lib>=1.2"])
    made = plan("lib<2")
    assert (after(made), made.side_effects) == ({"app": "1.1", "lib": "1.2"}, ())


def test_a_request_goes_beyond_the_set_only_where_it_must_and_says_so(releases, plan):
    assert after(plan("lib>=1.2")) == {"app": "1.1", "lib": "2.0"}
    made = plan("app>=2")
    assert after(made) == {"app": "2.0", "lib": "2.0"}
    assert "needs it: app 2.0 (proven: 1.1) and lib 2.0 (proven: 1.1)." in notes(made)


def test_a_version_below_the_proven_one_is_named(releases, plan):
    assert "to suit the request or what is installed: lib 1.0 (proven: 1.1)." in notes(plan("lib<1.1"))


def test_a_cap_does_not_take_another_package_back_by_years(releases, plan):
    releases.add("logger", "0.1", date="2019-01-01")
    releases.add("logger", "3.0", ["lib>=2"])
    assert after(plan("logger")) == {"app": "1.1", "lib": "2.0", "logger": "3.0"}


def test_a_python_without_a_wheel_of_the_proven_version_gets_a_newer_one(index, prove, plan):
    index.add("app", "1.0", sdist=True)
    index.add("app", "1.1")
    prove({"app": "1.0"}, python="3.9.1")
    assert after(plan()) == {"app": "1.1"}


def test_a_proven_version_that_the_index_lacks_is_skipped_with_a_note(index, prove, plan):
    index.add("app", "1.2", ["lib"])
    index.add("lib", "1.0")
    index.add("lib", "1.2")
    prove({"app": "1.1", "lib": "1.1"})
    made = plan()
    assert after(made) == {"app": "1.2", "lib": "1.0"}
    assert "The proven app 1.1 is not on the index for this Python, so the plan has 1.2." in made.notes
    assert "The proven lib 1.1 is not on the index for this Python, so the plan has 1.0." in made.notes


def test_a_yanked_proven_version_is_skipped_with_a_note(releases, plan):
    releases.yanked["lib-1.1-py3-none-any.whl"] = "it is broken"
    made = plan()
    assert after(made) == {"app": "1.1", "lib": "1.0"}
    assert "The proven lib 1.1 was yanked, so the plan has 1.0." in made.notes


def test_upgrade_package_lifts_one_cap_and_those_in_its_way(releases, plan):
    assert after(plan(upgrade_packages=("LIB",))) == {"app": "1.1", "lib": "2.0"}
    assert after(plan(upgrade_packages=("app",))) == {"app": "2.0", "lib": "2.0"}


def test_upgrades_move_installed_packages_as_far_as_the_bystanders_allow(releases, image, plan):
    image.add("app", "1.1", ["lib"]).add("lib", "1.1").add("viewer", "1.0", ["lib<2"])
    releases.add("viewer", "9.0")
    assert after(plan()) == {}
    assert not releases.requests

    made = plan(upgrade_packages=("lib", "viewer"))
    assert [(change.name, change.reason) for change in made.changes] == [
        ("lib", "--upgrade-package asks for lib>=1.2")
    ]
    assert "no effect on viewer" in notes(made)
    assert after(plan(upgrade=True)) == {"app": "1.2", "lib": "1.2"}


def test_upgrade_keeps_torch(releases, image, plan):
    image.add("torch", "2.10.0+cpu")
    releases.add("torch", "2.11.0")
    made = plan("torch", upgrade=True, upgrade_packages=("torch",))
    assert after(made) == {"app": "2.0", "lib": "2.0"}
    assert "does not move torch" in notes(made)


def test_upgrade_package_takes_only_a_name(releases, plan):
    with pytest.raises(BadInput, match="takes a name"):
        plan(upgrade_packages=("lib==2",))


def test_an_old_set_says_its_age(releases, prove, plan):
    prove({"app": "1.1", "lib": "1.1"}, day=date.today() - timedelta(days=200))
    assert "It is 200 days old" in notes(plan())


def test_a_set_does_not_apply_before_its_day(releases, plan):
    assert after(plan(as_of="2026-01-02")) == {"app": "2.0", "lib": "2.0"}


def test_the_set_with_the_images_torch_is_taken(releases, prove, image, plan):
    prove({"app": "1.2", "lib": "1.2"}, start="colab", torch="2.11.0")
    assert after(plan()) == {"app": "1.1", "lib": "1.1"}
    image.add("torch", "2.11.0+cpu")
    assert after(plan()) == {"app": "1.2", "lib": "1.2"}


def test_a_profile_without_a_set_has_its_parents(releases, write, plan):
    write("team/ours.toml", 'format = 1\nextends = "../stack.toml"\n')
    assert after(plan(profile="team/ours.toml")) == {"app": "1.1", "lib": "1.1"}


@pytest.mark.parametrize("packages", [{"app": "newest"}, {"app\n--index-url x": "1.0"}])
def test_a_damaged_set_is_refused_by_name(prove, packages):
    prove(packages)
    with pytest.raises(BadInput, match=r"stack\.empty\.toml: packages\.app"):
        proven.own_sets(profiles.load("stack.toml"))


def test_a_package_that_a_set_holds_back_says_what_else_is_in_the_way(image, index, prove):
    image.add("torch", "2.10.0")
    index.add("app", "1.1", ["torch"])
    index.add("app", "2.0", ["torch==2.11.0"])
    prove({"app": "1.1"})
    (held,) = image.pinsmith("plan", "--json", "--profile", "stack.toml").json["held_back"]
    by_torch, by_set = held["reason"].split("; ")
    assert by_torch.startswith("app 2.0 needs torch==2.11.0") and by_set.endswith("asks for app<=1.1")

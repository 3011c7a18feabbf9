import json

import pytest

from tests.support.images import Image, pinsmith


def changes(done, group=1):
    return [(each["name"], each["from"], each["to"]) for each in done.json["groups"][group]["changes"]]


def test_a_change_that_trips_a_rule_comes_first_then_a_major_move_in_the_stack(write):
    write(
        "old.txt",
        "aaa==1.0\nabc==1.0\naccelerate==1.5\npeft==0.18.1\ntorchao==0.10.0\ntransformers==4.57.6\n",
    )
    write(
        "new.txt", "aaa==1.1\nabc==2.0\naccelerate==1.6\npeft==0.20.0\ntorchao==0.10.0\ntransformers==5.0.0\n"
    )
    done = pinsmith("diff", "old.txt", "new.txt", "--json")
    assert (done.code, done.json["same"]) == (1, False)
    assert [name for name, *_ in changes(done)] == ["peft", "transformers", "accelerate", "abc", "aaa"]
    assert "[peft-rejects-old-torchao]" in pinsmith("diff", "old.txt", "new.txt").out.splitlines()[2]
    assert "(clears peft-rejects-old-torchao)" in pinsmith("diff", "new.txt", "old.txt").out


def test_what_a_list_cannot_tell_and_how_it_spells_a_version_is_no_difference(image, write):
    image.add("some-tool", "1.0").add("forked", "2.0").add("torch", "2.10.0", cuda="12.8")
    write("freeze.txt", "Some_Tool==1.0.0\nforked @ file:///src/forked\ntorch==2.10.0\n")
    assert image.pinsmith("diff", "freeze.txt").code == 0
    write("fewer.txt", "some-tool==1.0\ntorch==2.10.0\n")
    assert changes(pinsmith("diff", "freeze.txt", "fewer.txt", "--json")) == [("forked", "?", None)]


def test_yesterdays_snapshot_against_the_live_image_shows_builds_drivers_and_variables(image):
    image.add("torch", "2.10.0", cuda="12.8")
    image.pinsmith("probe", "--output", "yesterday.json", "--gpu", "L4", "--driver", "580.65")
    image.add("torch", "2.10.0", cuda="12.6")
    done = image.pinsmith(
        "diff", "yesterday.json", "--gpu", "L4", "--driver", "470.82", "--json", env={"HF_HOME": "/x"}
    )
    assert set(changes(done)) == {
        ("torch", "cu128", "cu126"),
        ("driver", "580.65", "470.82"),
        ("HF_HOME", None, "/x"),
    }


def test_many_nodes_are_grouped_and_the_odd_one_is_shown(image, tmp_path, write):
    odd = Image(tmp_path / "odd").add("helper", "2.0")
    odd.pinsmith("probe", "--output", "probes/a.json")
    snapshot = image.add("helper", "1.0").pinsmith("probe", "--json").json
    for name in "bcd":
        snapshot["env"] |= {"RUNPOD_POD_ID": name, "CUDA_VISIBLE_DEVICES": name}
        write(f"probes/{name}.json", json.dumps(snapshot))
    done = pinsmith("diff", "probes")
    assert done.code == 1
    assert done.out.splitlines() == [
        "3 images agree: probes/b.json, probes/c.json and probes/d.json",
        "Odd one out: probes/a.json, with 1 difference from those:",
        "  ~ helper 1.0 -> 2.0",
    ]
    assert pinsmith("diff", "probes/b.json", "probes/c.json").code == 0


@pytest.mark.parametrize(
    ("given", "why"),
    [("none", "cannot read none"), ("bin", "holds no snapshots"), ("one", "only one snapshot")],
)
def test_nothing_to_compare_is_bad_input(write, given, why):
    write("one/node.json", "{}")
    done = pinsmith("diff", given)
    assert (done.code, why in done.err) == (2, True)

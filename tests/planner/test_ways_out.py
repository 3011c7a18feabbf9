"""What "no plan exists" suggests gives a plan."""

import re

RULE = 'format = 1\n[[rule]]\nid = "r"\nwhen = ["lib==1"]\nbreaks = "It fails."\n'


def ways(result):
    assert result.code == 1
    return re.sub(r"^Ways out: |\.$", "", result.json["error"]["hint"]).split("; or ")


def test_a_way_out_that_resolves_and_then_breaks_a_rule_is_not_offered(image, index, write):
    index.add("app", "1", ["lib==1"])
    index.add("app", "2", ["lib==2"])
    index.add("lib", "1")
    index.add("lib", "2")
    words = ("plan", "--json", "app==1", "lib==2")
    to_app, to_lib = (
        "write `app==2` at the command line, in place of `app==1`",
        "write `lib==1` at the command line, in place of `lib==2`",
    )
    assert ways(image.pinsmith(*words)) == [to_app, to_lib]
    assert ways(image.pinsmith(*words, "--rules", write("r.toml", RULE))) == [to_app]


def test_omit_is_offered_only_if_the_rest_has_a_plan(image, index, write):
    index.add("app", "1", python=">=4")
    index.add("other", "1")
    words = ("plan", "--json", "--profile", write("p.toml", "format = 1\n[packages.app]\n[packages.other]\n"))
    assert ways(image.pinsmith(*words)) == ["pass --omit app"]
    assert image.pinsmith(*words, "--omit", "app").code == 0
    index.yanked["other"] = "it is broken"
    assert "--omit" not in ways(image.pinsmith(*words))[0]


def test_only_a_package_that_no_index_has_is_taken_for_a_mistyped_name(image, index):
    assert ways(image.pinsmith("plan", "--json", "ap"))[0].startswith("Check the name and version of ap")

import pytest

from pinsmith.checks.gate import check
from pinsmith.image.snapshot import Host
from pinsmith.knowledge.rules import Rule
from tests.support.cases import case, findings

PROFILE = """format = 1
resolved = 2026-01-02
[packages.app]
versions = ">=2,<4"
tested = "<3"
reason = "Because."
[packages.optional]
versions = ">=2"
only_if_installed = true
[env]
SWITCH = "0"
"""


@pytest.mark.parametrize(
    ("image", "expected"),
    [
        ({"app==2": []}, {}),
        ({"app==2.0.dev0": []}, {}),
        ({}, {("missing-package", "app"): "error"}),
        ({"app==3": []}, {("untested-version", "app"): "warning"}),
        ({"app==4": [], "tool==1": ["app<4"]}, {("outside-window", "app"): "error"}),
        ({"app==2": [], "optional==1": []}, {("outside-window", "optional"): "error"}),
    ],
)
def test_windows(write, image, expected):
    assert findings(image, profile=write("p.toml", PROFILE)) == expected


def test_a_window_finding_gives_the_reason_and_the_profiles_date(write):
    (finding,) = check(case({"app==1": []}, profile=write("p.toml", PROFILE))).findings
    assert "2026-01-02" in finding.message and "Because." in finding.message


def test_a_differing_variable_is_a_note_unless_a_rule_fires(write):
    given = {"profile": write("p.toml", PROFILE), "env": {"SWITCH": "yes"}}
    rule = Rule("on", "It fails.", when=("app",), env={"SWITCH": "true"})
    assert findings({"app==2": []}, **given) == {("variable-differs", "SWITCH"): "note"}
    assert findings({"app==2": []}, rules=[rule], **given) == {("on", "app"): "error"}


@pytest.mark.parametrize(
    ("condition", "fires", "silent"),
    [
        ({"gpu": ">=12"}, {"gpu": "RTX 5090"}, {"gpu": "H100"}),
        ({"python": ">=3.13"}, {"python": "3.13"}, {"python": "3.12"}),
        ({"env": {"X": "unset"}}, {"env": {"X": None}}, {"env": {"X": "0"}}),
    ],
)
def test_a_rule_needs_all_its_conditions(condition, fires, silent):
    rules = [Rule("r", "It fails.", when=("trl<2",), absent=("cure",), **condition)]
    assert findings({"trl==1": []}, rules=rules, **fires) == {("r", "trl"): "error"}
    assert findings({"trl==1": []}, rules=rules, **silent) == {}
    assert findings({"trl==2": []}, rules=rules, **fires) == {}
    assert findings({"trl==1": [], "cure==1": []}, rules=rules, **fires) == {}


def test_a_rule_that_cannot_be_judged_is_skipped():
    report = check(case({"trl==1": []}, rules=[Rule("r", "It fails.", when=("trl",), gpu=">=12")]))
    assert (report.findings, [item.check for item in report.skipped]) == ((), ["r"])


def test_a_break_in_a_bystander_is_a_warning_unless_it_takes_the_job_down():
    image = {"trl==1": [], "tool==1": []}
    assert findings(image, rules=[Rule("r", "x", when=("tool", "trl"))]) == {("r", "tool"): "warning"}
    assert findings(image, rules=[Rule("r", "x", when=("tool",), takes_down=("trl",))]) == {
        ("r", "tool"): "error"
    }


def test_what_the_host_lacks_is_a_warning_with_its_line():
    host = Host(python_h=False, uid=1000, uid_has_name=False, unwritable={"home": "/", "cwd": "/app"})
    report = check(case({"torch==2.10.0": [], "triton==3.6.0": []}, gpu="L4", host=host))
    fixes = {finding.id: finding.fix for finding in report.warnings}
    assert fixes.keys() == {"no-python-h", "uid-without-name", "unwritable-home", "unwritable-cwd"}
    assert (
        fixes["no-python-h"].endswith("python3.11-dev") and "useradd -m -u 1000" in fixes["uid-without-name"]
    )

import pytest

from pinsmith.checks.gate import check
from tests.support.cases import case, findings


def test_a_conflict_is_an_error_in_the_job_and_a_warning_among_bystanders():
    image = {"trl==1": ["a>=2"], "a==1": [], "gradio==5": ["b>=2"], "b==1": []}
    assert findings(image) == {("version-conflict", "a"): "error", ("version-conflict", "b"): "warning"}


def test_the_job_reaches_through_requirements_and_the_extras_that_they_ask_for():
    image = {"trl==1": ["a[Web_Stuff]"], "a==1": ["b; extra == 'web-stuff'", "c; extra == 'dev'"]}
    assert findings(image) == {("missing-package", "b"): "error"}


def test_markers_are_those_of_the_image_not_of_pinsmith():
    image = {"trl==1": ["old; python_version < '3.10'", "win; sys_platform == 'win32'"]}
    assert findings(image, python="3.12") == {}
    assert findings(image, python="3.9") == {("missing-package", "old"): "error"}


def test_a_marker_that_holds_with_or_without_its_extra_counts():
    image = {"trl==1": ["a; extra == 'x' or sys_platform == 'linux'"]}
    assert findings(image) == {("missing-package", "a"): "error"}


def test_local_versions_and_prereleases_are_treated_as_pip_treats_them():
    assert findings({"trl==1": ["a==2.0", "b>=1"], "a==2.0+cu128": [], "b==2.0rc1": []}) == {}
    assert findings({"trl==1": ["a==2.0+cu126"], "a==2.0+cu128": []}) == {("version-conflict", "a"): "error"}
    assert findings({"trl==1": ["a>=2.0"], "a==2.0a0+nv": []}) == {("version-conflict", "a"): "error"}


def test_several_askers_of_one_package_give_one_finding():
    (finding,) = check(case({"trl==1": ["a>=2"], "peft==1": ["a>=3"], "a==1": []})).findings
    assert set(finding.subjects) == {"a", "trl", "peft"}


def test_a_line_that_does_not_parse_is_skipped_and_the_rest_is_checked():
    report = check(case({"trl==1": ["a (>=1.0<2)", "b"]}))
    assert [finding.key for finding in report.findings] == [("missing-package", "b")]
    assert any("a (>=1.0<2)" in item.reason for item in report.skipped)


def test_what_a_shipped_profile_omits_is_a_note_unless_it_is_asked_for():
    image = {"unsloth==1": ["xformers>=0.0.27"]}
    assert findings(image) == {("omitted-package", "xformers"): "note"}
    assert findings(image, asks=["xformers"]) == {("unmet-requirement", "xformers"): "error"}


def test_an_override_turns_the_conflict_that_it_makes_into_a_note():
    assert findings({"trl==1": ["a<2"], "a==2": []}, overrides=["a==2"]) == {("overridden", "a"): "note"}


def test_ignoring_waives_by_id_or_by_id_and_subject():
    image = {"trl==1": ["a", "b"]}
    assert set(findings(image, ignores=["missing-package"]).values()) == {"note"}
    assert findings(image, ignores=["missing-package:A"]) == {
        ("missing-package", "a"): "note",
        ("missing-package", "b"): "error",
    }


@pytest.mark.parametrize("installed", [{}, {"datasets==4.3": []}])
def test_ranges_that_exclude_each_other_are_not_offered_as_a_fix(installed):
    packages = {"trl==1.2": ["datasets>=4.7"], "unsloth==1": ["datasets<4.4"], **installed}
    (finding,) = check(case(packages)).errors
    assert "trl 1.2 needs datasets>=4.7" in finding.what and "unsloth 1 needs datasets<4.4" in finding.why
    assert str(finding.fix) == "pinsmith install"


def test_without_a_profile_an_omission_holds_only_for_that_profiles_packages():
    unsloth, vllm, other = ({f"{name}==1": ["xformers"]} for name in ("unsloth", "vllm", "other"))
    assert findings(unsloth) == findings(unsloth | other) == {("omitted-package", "xformers"): "note"}
    assert findings(vllm) == findings(unsloth | vllm) == {("missing-package", "xformers"): "error"}
    assert findings(other) == {("missing-package", "xformers"): "warning"}

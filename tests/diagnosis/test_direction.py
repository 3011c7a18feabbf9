import socket

import pytest

from pinsmith.checks.gate import check
from pinsmith.diagnosis import causes
from pinsmith.source.module_index import ModuleIndex
from tests.diagnosis.test_causes import traceback
from tests.support.cases import case

MISSING = "AttributeError: module 'base' has no attribute 'helper'"


def fix_for(error, requires=(), before=""):
    examined = case({"asker==1.0": requires, "base==2.3.1": []}, rules=[])
    log = before + traceback(error, "asker")
    return causes.explain(log, ModuleIndex(examined), check(examined)).causes[0].finding.fix


@pytest.mark.parametrize(
    ("error", "fix"),
    [
        (
            "ImportError: base>=1.0,<2.0 is required, but found base==2.3.1.",
            "'base>=1.0,<2.0', or a newer asker",
        ),
        ("ImportError: needs `base>=3.1`: pip install 'base[all]>=3.1'", "'base>=3.1', or an older asker"),
        ("ImportError: Asker needs Base 2.2 or less. Got Base 2.3.", "'base<2.3', or a newer asker"),
        ("ImportError: requires version '2.10.2' or newer of 'base'", "'base>=2.10.2', or an older asker"),
        ("ValueError: you must upgrade base to at least v2.6", "'base>=2.6', or an older asker"),
        (
            "ImportError: Found base 2.3.1, but only versions above 2.5.0 work",
            "'base>=2.5.0', or an older asker",
        ),
        ("AttributeError: `base.x` was removed in the Base 2.0 release.", "'base<2.0', or a newer asker"),
        ("ImportError: please upgrade base", "a newer base, or an older asker"),
        ("ImportError: base is not compatible with other>=9", "another version of base or of asker"),
    ],
)
def test_the_error_states_the_way(error, fix):
    assert fix_for(error) == f"install {fix}"


def test_advice_above_the_traceback_counts():
    assert fix_for(MISSING, before="downgrade to 'base<2' or rebuild\n").startswith("install 'base<2'")


@pytest.mark.parametrize(
    ("requires", "fix"),
    [
        ("base>=2.5; extra == 'all'", "try 'base>=2.5', or an older asker"),
        ("base<2; extra == 'all'", "try 'base<2', or a newer asker"),
        ("base>=1.4", "try an older base, or a newer asker"),
        ("base==2.1; extra == 'tests'", "install another version of base or of asker"),
    ],
)
def test_what_the_asker_declares_suggests_a_way(requires, fix):
    assert fix_for(MISSING, [requires]) == fix


def test_a_package_that_only_a_logs_path_names_is_not_offered():
    examined = case({}, rules=[])
    log = traceback(MISSING, "asker")
    [cause] = causes.explain(log, ModuleIndex(examined), check(examined)).causes
    assert "install" not in cause.finding.fix


@pytest.fixture
def pair(image):
    image.add("asker", "1.0", files={"asker/__init__.py": "from base import old_helper\n"})
    image.add("base", "2.0", files={"base/__init__.py": ""})


@pytest.mark.usefixtures("pair")
def test_a_note_in_the_providers_source_gives_the_version(image, explained):
    (image.site / "base/__init__.py").write_text("# old_helper was removed in version 1.8\n")
    [cause] = explained("import asker")["causes"]
    assert cause["move"] == {"package": "base", "direction": "older", "versions": "<1.8"}


@pytest.mark.usefixtures("pair")
@pytest.mark.parametrize(
    ("day", "fix"), [("2024-06-01", "try 'base<=1.0'"), ("2026-06-01", "try 'base>=3.0'")]
)
def test_the_index_gives_the_provider_of_the_askers_day(index, explained, day, fix):
    index.add("asker", "1.0", date=day)
    for version, year in (("1.0", 2024), ("2.0", 2025), ("3.0", 2026)):
        index.add("base", version, date=f"{year}-01-01")
    assert explained("import asker")["causes"][0]["fix"] == fix


@pytest.mark.usefixtures("pair")
@pytest.mark.parametrize("accepts", [False, True], ids=["refuses", "never answers"])
def test_an_index_that_cannot_be_reached_is_skipped(monkeypatch, explained, accepts):
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if accepts:
            server.listen()
        monkeypatch.setenv("UV_DEFAULT_INDEX", f"http://127.0.0.1:{server.getsockname()[1]}/simple")
        monkeypatch.setenv("UV_HTTP_TIMEOUT", "86400")
        [cause] = explained("import asker")["causes"]
    assert (cause["subjects"], cause["move"]) == (["asker", "base"], None)

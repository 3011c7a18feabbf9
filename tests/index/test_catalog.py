from contextlib import contextmanager

import pytest

from pinsmith.image import saved
from pinsmith.index import platforms
from pinsmith.index.uv import Uv
from pinsmith.requirements.model import RequirementSet
from pinsmith.session.indexes import open_index_session
from pinsmith.session.options import Options

SNAPSHOT = saved.with_python_version(saved.load("empty"), "3.11")


@contextmanager
def catalog(**options):
    with open_index_session(Options(**options), SNAPSHOT, RequirementSet()) as session:
        yield session.catalog


def listed(releases):
    return [str(release.version) for release in releases]


@pytest.fixture
def releases(index):
    index.add("lib", "1.0", date="2024-01-01")
    index.add("lib", "1.10", date="2025-01-01")
    index.add("lib", "1.2", date="2024-06-01")
    index.add("lib", "2.0", sdist=True)
    index.add("lib", "3.0", python=">=3.12")
    index.add("lib", "4.0rc1")
    index.yanked[index.add("lib", "5.0").name] = "broken"
    wheel = index.add("lib", "6.0")
    other = wheel.rename(wheel.with_name("lib-6.0-cp311-cp311-win_amd64.whl"))
    index.files["lib"][other.name] = index.files["lib"].pop(wheel.name)


def test_the_list_costs_one_page_and_no_run_of_uv(index, releases, monkeypatch):
    monkeypatch.setattr(Uv, "run", lambda *_, **__: pytest.fail("uv was started"))
    with catalog() as found:
        assert listed(found.releases("lib")) == ["1.0", "1.2", "1.10", "2.0", "3.0", "6.0"]
        assert listed(found.installable("lib")) == ["1.0", "1.2", "1.10"]
        assert str(found.installable("lib")[1].day) == "2024-06-01"
        assert found.installable("absent") == []
    assert index.requests == ["/simple/lib/", "/simple/absent/"]


def test_as_of_leaves_out_later_releases(releases):
    with catalog(as_of="2024-06-01") as found:
        assert listed(found.installable("lib")) == ["1.0", "1.2"]


def test_uv_is_asked_where_an_index_gives_no_list(index, releases):
    index.fail(401, times=1)
    with catalog() as found:
        assert listed(found.installable("lib")) == ["1.0", "1.2", "1.10"]


@pytest.mark.parametrize(
    ("tags", "suits"),
    {
        "py2.py3-none-any": True,
        "py2-none-any": False,
        "cp311-cp311-manylinux_2_17_x86_64.manylinux2014_x86_64": True,
        "1-cp38-abi3-manylinux1_x86_64": True,
        "py3-none-linux_x86_64": True,
        "cp312-abi3-manylinux1_x86_64": False,
        "cp310-cp310-manylinux1_x86_64": False,
        "cp311-cp311-manylinux_2_39_x86_64": False,
        "cp311-cp311-manylinux_2_28_aarch64": False,
        "cp311-cp311-musllinux_1_2_x86_64": False,
        "cp311-cp311-macosx_11_0_x86_64": False,
    }.items(),
)
def test_tags_decide_which_wheel_suits(tags, suits):
    assert platforms.suits(f"lib-1.0-{tags}.whl", SNAPSHOT.python) is suits


def test_missing_upload_times_are_not_blamed_on_an_option_that_was_not_given():
    with open_index_session(Options(), SNAPSHOT, RequirementSet()) as session:
        session.uv.indexes.undated.add("lib")
        assert session.notes([]) == []


def test_old_pages_are_dropped_without_harm_to_a_command_that_is_writing_one(tmp_path, write):
    pages = "home/.cache/pinsmith/uv/simple-v1/index/1234"
    old, draft = write(f"{pages}/lib.rkyv", ""), write(f"{pages}/.tmp1234", "")
    with open_index_session(Options(), SNAPSHOT, RequirementSet()) as session:
        assert old.is_relative_to(session.uv.indexes.fresh_cache)
    assert (old.exists(), draft.exists()) == (False, True)

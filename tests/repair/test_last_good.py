"""`fix --good`, with real trials."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pinsmith.base.bisection import fewest

CHECK = ("python", "-c", "import app; assert app.total() == 1")


@given(
    st.integers(1, 40).flatmap(lambda n: st.tuples(st.just(n), st.sets(st.integers(0, n - 1), min_size=1)))
)
def test_halving_finds_just_the_items_that_matter_in_few_runs(example):
    count, needed = example
    runs = []
    found = fewest(range(count), lambda items: runs.append(items) or needed <= set(items))
    assert set(found) == needed and len(runs) <= len(needed) * (count.bit_length() + 1)


@pytest.fixture
def drifted(image, index):
    """lib 4 changed a result, with no error. The other upgrades are harmless."""
    app = {"app.py": "import lib, other\ndef total(): return lib.VALUE"}
    image.add("app", "1", ["lib", "other"], files=app).add("other", "2").add("torch", "2.10.0")
    image.add("lib", "6", files={"lib.py": "VALUE = 2"})
    index.add("app", "1", ["lib", "other"], files=app)
    index.add("other", "1", date="2026-01-01")
    index.add("other", "2", date="2026-05-01")
    index.add("torch", "2.9.0")
    for number in range(1, 7):
        index.add(
            "lib", str(number), date=f"2026-0{number}-01", files={"lib.py": f"VALUE = {1 + (number > 3)}"}
        )
    return image


@pytest.mark.parametrize("good", ["2026-01-15", "good.txt"])
def test_the_one_package_that_matters_goes_to_its_last_good_release(drifted, write, good):
    write("good.txt", "lib==1\nother==1\ntorch==2.9.0\n")
    result = drifted.pinsmith("fix", "--json", "--no-rules", "--good", good, "--", *CHECK)
    assert (result.code, result.changes, result.json["keep"]) == (0, {"lib": ("6", "3")}, ["lib<=3"])
    assert "fails with 4" in result.json["hint"] and drifted.versions()["torch"] == "2.10.0"


def test_a_hang_counts_and_so_does_a_package_that_has_come_since(image, index, write):
    image.add("lib", "1").add("plugin", "1", files={"plugin.py": "import time; time.sleep(600)"})
    write("good.txt", "lib==1\n")
    write("job.py", "import contextlib\nwith contextlib.suppress(ImportError): import plugin")
    result = image.pinsmith("fix", "--json", "--timeout", "4", "--good", "good.txt", "--", "python", "job.py")
    assert (result.code, image.versions()) == (0, {"lib": "1"})


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("exit(1)", "also fails with"),
        ("import os; first = not os.path.exists('a'); open('a', 'a'); exit(first)", "no version is to blame"),
    ],
)
def test_nothing_changes_if_no_version_is_to_blame(drifted, code, reason):
    before = drifted.versions()
    result = drifted.pinsmith("fix", "--json", "--good", "2026-01-15", "--", "python", "-c", code)
    assert (result.code, drifted.versions()) == (1, before) and reason in result.json["message"]


@pytest.mark.parametrize("good", ["2026-13-01", "1/2/2026", "absent.txt"])
def test_a_bad_value_is_refused_before_anything_runs(image, tmp_path, good):
    result = image.pinsmith("fix", "--good", good, "--", "touch", "ran")
    assert result.code == 2 and good in result.err and not (tmp_path / "ran").exists()

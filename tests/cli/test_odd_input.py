"""Lists, logs and requirements as users really have them, and the Python that `run` starts."""

import os

import pytest

from tests.support.images import Image, pinsmith, run

TRACEBACK = """Traceback (most recent call last):
  File "train.py", line 1, in <module>
    import trl
ModuleNotFoundError: No module named 'trl'
"""


@pytest.mark.parametrize("order", ["{}\nbb==1\n", "bb==1\n{}\n"], ids=["first", "last"])
class TestAMangledLineAtTheEdgeOfAList:
    @pytest.mark.parametrize("line", ["\u200baa==1", "a\u00ada==1\u2060", "\ufeff\ufeffaa\u00a0 1"])
    def test_is_read_if_the_damage_is_invisible(self, order, line, write):
        packages = pinsmith("probe", "--json", "--from", write("list", order.format(line))).json["packages"]
        assert {name: each["version"] for name, each in packages.items()} == {"aa": "1", "bb": "1"}

    @pytest.mark.parametrize("line", ["aa=1", "aa==", "aa", "aa: 1.0", "* aa==1", "aa==1cc==2", "\u0430a==1"])
    def test_is_named_otherwise(self, order, line, write):
        done = pinsmith("check", "--from", write("list", order.format(line)))
        assert done.code == 2 and repr(line) in done.err


def test_prose_around_a_list_is_still_skipped(write):
    head = "===== Startup at 2026-01-01 =====\nDate: 2026-01-01\nme@box:~$ pip install aa==1\n$ pip freeze\n"
    done = pinsmith("probe", "--json", "--from", write("list", f"{head}aa==1\nroot@1f2e:/app#\nThanks!\n"))
    assert list(done.json["packages"]) == ["aa"]


@pytest.mark.parametrize("count", [1, 3, 5_000_000])
def test_a_log_that_starts_with_nuls_is_read(count, tmp_path):
    (tmp_path / "log").write_bytes(b"\0" * count + TRACEBACK.encode())
    causes = pinsmith("explain", "--json", "--from", "empty", "log").json["causes"]
    assert causes[0]["subjects"] == ["trl"]


def test_a_requirements_file_may_name_its_encoding(image, tmp_path):
    (tmp_path / "r.txt").write_bytes("# Jörg's\n# -*- coding: latin-1 -*-\naa==2\n".encode("latin-1"))
    done = image.add("aa", "1").pinsmith("check", "--json", "-r", "r.txt")
    assert done.findings == {("unmet-requirement", "aa"): "error"}
    (tmp_path / "r.txt").write_bytes(b"# coding: klingon\naa==2\n")
    assert "unknown encoding, klingon" in image.pinsmith("check", "-r", "r.txt").err


@pytest.mark.parametrize(
    ("name", "advice"), [("uv.lock", "uv export"), ("pylock.toml", "--lock"), ("notes.txt", "pip freeze")]
)
def test_the_hint_for_a_file_that_is_no_list_does_not_lead_back_to_it(name, advice, write):
    write(name, '[[package]]\nname = "aa"\n')
    error = pinsmith("check", "--json", "--from", name).json["error"]
    assert advice in error["hint"] and name not in error["hint"]


@pytest.mark.parametrize("start", ["aa @ https://host.invalid/", "# Editable "])
def test_a_huge_line_of_a_list_is_read_in_linear_time(start, write):
    line = start + {"a": "a-1", "#": "(a==1"}[start[0]] * 300_000
    assert pinsmith("check", "--from", write("list", f"bb==1\n{line}\n"), timeout=60).code == 0


@pytest.mark.parametrize("start", ["python -c '{}'", "sh -c \"python -c '{}'\""], ids=["direct", "script"])
def test_run_starts_the_python_that_it_checked(start, image, home_of_pinsmith, tmp_path):
    other = Image(tmp_path / "other")
    env = {"PATH": f"{other.python.parent}{os.pathsep}{os.environ['PATH']}"}
    done = run("sh", "-c", "pinsmith run -- " + start.format("import sys; print(sys.prefix)"), env=env)
    assert done.out == f"{image.root}\n"


def test_run_warns_if_the_command_names_another_python(image, tmp_path):
    other = Image(tmp_path / "other")
    done = image.pinsmith("run", "--", other.python, "-c", "pass")
    assert done.code == 0 and f"but the command starts {other.python}" in done.err
    assert "warning" not in image.pinsmith("run", "--", image.python.with_name("python3"), "-V").err

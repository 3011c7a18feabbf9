import os

import pytest

from pinsmith.base.errors import OperationFailed
from pinsmith.knowledge import rules
from tools.mine import index as wheels
from tools.mine.__main__ import main

LAZY = """
from typing import TYPE_CHECKING
if TYPE_CHECKING:
    from .models import *
    from mistyped import *
else:
    _import_structure = {}
"""


@pytest.fixture
def mine(index, tmp_path, capsys):
    """Call it with the files of each release of `app` and of `lib`; it returns the proposed rules."""

    def run(app, lib, requires=("lib",), more=()):
        for name, releases in (("app", app), ("lib", lib)):
            for number, files in enumerate(releases, 1):
                files = {f"{name}/__init__.py": files} if isinstance(files, str) else files
                index.add(name, f"{number}.0", requires if name == "app" else (), files=files)
        assert main(["app", "lib", "--since", "2025-01-01", "--shelf", str(tmp_path / "shelf"), *more]) == 0
        output = capsys.readouterr().out
        (tmp_path / "mined.toml").write_text(output)
        return rules.load(str(tmp_path / "mined.toml")) if "[[rule]]" in output else output.split()

    wheels.default_index.cache_clear()
    yield run
    wheels.default_index.cache_clear()


NOTHING = ["format", "=", "1"]


@pytest.mark.parametrize("ranges", [True, False])
def test_a_removed_name_becomes_a_rule_with_exact_boundaries(mine, index, ranges):
    index.ranges = ranges
    (rule,) = mine(
        ["", "from lib import Old", "from lib import Old\n", ""], ["Old = 1", "class Old: ...", ""]
    )
    assert rule.when == ("app>=2.0,<4.0", "lib>=3.0")
    assert (rule.severity, rule.known) == ("error", "wheels")
    assert rule.symptom == ("cannot import name 'Old' from 'lib'",)
    assert [fix.install for fix in rule.fixes] == [("app>=4.0",), ("app<2.0",), ("lib<3.0",)]


def test_a_module_that_is_not_there_yet_is_found(mine):
    (rule,) = mine(["import lib.new.deep"], ["", {"lib/__init__.py": "", "lib/new/deep.py": ""}])
    assert (rule.when[1], rule.symptom) == ("lib>=1.0,<2.0", ("No module named 'lib.new'",))


def test_a_break_that_the_declared_range_excludes_is_not_proposed(mine):
    assert mine(["from lib import Old"], ["Old = 1", ""], requires=["lib<2"]) == NOTHING


def test_a_range_in_an_extra_excludes_nothing(mine):
    (rule,) = mine(["from lib import Old"], ["Old = 1", ""], requires=["lib<2; extra == 'all'"])
    assert rule.when[1] == "lib>=2.0"


@pytest.mark.parametrize(
    "code",
    [
        "try:\n    from lib import Old\nexcept ImportError:\n    Old = None",
        "if new_enough():\n    from lib import Old",
        "if TYPE_CHECKING:\n    from lib import Old",
        "def later():\n    from lib import Old",
    ],
)
def test_a_guarded_import_is_no_break(mine, code):
    assert mine([code], ["Old = 1", ""]) == NOTHING


@pytest.mark.parametrize(
    "code",
    [
        "if is_lib_available():\n    from lib import Old",
        "try:\n    from lib import Old\nexcept ImportError:\n    raise RuntimeError",
    ],
)
def test_a_guard_that_does_not_protect_is_seen_through(mine, code):
    assert len(mine([code], ["Old = 1", ""])[0].when) == 2


def test_a_module_that_import_does_not_reach_gives_a_warning_that_names_it(mine):
    app = {"app/__init__.py": "from . import eager", "app/eager.py": "from lib import A"}
    found = mine([app | {"app/lazy.py": "from lib import B"}], ["A = B = 1", ""])
    assert {(rule.severity, rule.breaks) for rule in found} == {
        ("error", "app fails to import."),
        ("warning", "app/lazy.py fails to import."),
    }


def test_the_names_of_a_lazy_module_are_known(mine):
    listed = {"lib/__init__.py": "_import_structure = {'models': ['Model']}"}
    starred = [
        {"lib/__init__.py": LAZY, "lib/models.py": f"__all__ = ['{name}']\n"} for name in ("Model", "X")
    ]
    (rule,) = mine(["from lib import Model"], [listed, *starred])
    assert rule.when[1] == "lib>=3.0"


def test_a_compiled_module_may_hold_any_name(mine):
    assert (
        mine(["from lib import Old"], ["Old = 1", {"lib/__init__.py": "from ._c import *", "lib/_c.so": ""}])
        == NOTHING
    )


def test_files_outside_the_package_are_passed_over(mine):
    app = {"app/__init__.py": "", "examples/__init__.py": "from lib import Old"}
    assert mine([app], ["Old = 1", ""]) == NOTHING


def test_no_wheel_is_run(mine, tmp_path):
    trap = f"open({str(tmp_path / 'ran')!r}, 'w')\n"
    assert mine([trap + "from lib import Old"], [trap + "Old = 1", trap])
    assert not os.path.exists(tmp_path / "ran")


def test_find_prints_the_releases_that_hold_a_text(mine):
    found = mine(["", "x = 1", "", "x = 1 + 1"], [""], more=["--find", "app/*.py", "x = 1"])
    assert found == ["app>=2.0,<3.0", "app>=4.0"]


def test_a_second_run_fetches_no_wheel(mine, index):
    mine([""], [""])
    index.requests.clear()
    mine([], [])
    assert index.requests == ["/simple/app/", "/simple/lib/"]


def test_an_unknown_package_is_an_error_without_the_password(index):
    with pytest.raises(OperationFailed, match="404") as raised:
        wheels.wheels(index.url.replace("://", "://me:hunter2@"), "absent")
    assert "hunter2" not in str(raised.value)

import os

import pytest

from tests.support.images import run

HAS, LACKS = "def helper(): pass\n", ""
ASKS = "from base import helper\n"


@pytest.fixture
def publish(image, index):
    """Call it with a name and {version: (month, source)}; `installed` goes into the image too."""

    def add(name, releases, installed=None, requires=(), path=None):
        for version, (month, source) in releases.items():
            files = {path or f"{name.replace('-', '_')}/__init__.py": source}
            index.add(name, version, requires, date=f"2025-{month:02}-01", files=files)
            if version == installed:
                image.add(name, version, requires, files=files)

    return add


@pytest.fixture
def broken(publish):
    """base 2.0 removed what asker uses."""
    releases = {"1.0": (1, HAS), "1.1": (3, HAS), "1.2": (4, HAS), "2.0": (5, LACKS), "2.1": (6, LACKS)}
    publish("base", releases, "2.1")
    publish("asker", {"1.0": (2, ASKS)}, "1.0", ["base"])


def fix(image, code, *flags, **more):
    return image.pinsmith("fix", "--json", *flags, "--", image.python, "-c", code, **more)


def test_the_provider_goes_back_no_further_than_it_must_and_undo_returns_it(image, broken):
    before = image.tree()
    result = fix(image, "import asker")
    assert (result.code, result.changes) == (0, {"base": ("2.1", "1.2")})
    assert image.run("import asker").code == 0
    assert image.pinsmith("probe", "--json").json["choices"]["requirements"] == []
    assert (image.pinsmith("undo").code, image.tree()) == (0, before)


def test_a_dry_run_leaves_not_even_bytecode_and_its_rule_is_one_that_check_takes(image, broken, write):
    before = sorted(image.root.rglob("*"))
    result = fix(image, "import asker", "--dry-run")
    assert "will run up to 42 times" in result.err
    assert (result.json["applied"], sorted(image.root.rglob("*")), os.listdir("temp")) == (False, before, [])
    rules = write("learned.toml", result.json["rules"])
    assert image.pinsmith("plan", "--json", "--rules", rules).changes == {"base": ("2.1", "1.2")}


def test_a_rules_fix_is_tried_first_at_its_nearest_release(image, broken, publish, write):
    publish("asker", {"2.0": (7, ""), "3.0": (8, "")}, requires=["base"])
    rule = 'id = "r"\nwhen = ["asker<2", "base>=2"]\nbreaks = "b"\nsymptom = "helper"\nfixes = [["asker>=2"]]'
    result = fix(image, "import asker", "--rules", write("r.toml", f"format = 1\n[[rule]]\n{rule}"))
    assert (result.changes, len(result.json["trials"])) == ({"asker": ("1.0", "2.0")}, 1)


def test_a_package_that_nothing_vouches_for_is_not_even_looked_up_until_allowed(image, publish, index):
    publish("stranger", {"1.0": (1, "")})
    refused = fix(image, "import stranger")
    assert (refused.code, index.asked_about) == (1, set())
    assert "--allow" in refused.json["hint"]
    assert fix(image, "import stranger", "--allow", "stranger").changes == {"stranger": (None, "1.0")}


def test_nor_is_one_that_an_error_message_advertises(image, publish, index):
    publish("stranger", {"1.0": (1, "")})
    publish("asker", {"1.0": (1, "raise ImportError('Run pip install stranger')")}, "1.0")
    assert (fix(image, "import asker").code, "stranger" in index.asked_about) == (1, False)


@pytest.mark.parametrize("code", ["1 / 0", "import base; base.helpr", "import asker; 1 / 0"])
def test_a_failure_in_the_users_own_code_is_called_that_and_changes_nothing(image, broken, code):
    before = image.tree()
    result = fix(image, code)
    assert (result.code, image.tree()) == (1, before)
    assert "your own code" in result.json["message"]


def test_a_command_that_passes_is_left_alone(image, index):
    result = fix(image, "pass")
    assert (result.code, result.json["changes"], index.requests) == (0, [], [])


def test_it_stops_at_its_budget_and_says_what_it_tried(image, publish):
    stays_broken = HAS + "del globals()['helper']"
    publish("base", {"1.0": (1, stays_broken), "1.1": (3, stays_broken), "2.0": (4, LACKS)}, "2.0")
    publish("asker", {"1.0": (2, ASKS)}, "1.0", ["base"])
    result = fix(image, "import asker", "--max-trials", "1")
    assert (result.code, [trial["change"] for trial in result.json["trials"]]) == (1, ["base 1.1"])
    assert "budget of 1 trial" in result.json["message"]


def test_a_command_that_runs_too_long_is_stopped(image):
    result = fix(image, "import time; time.sleep(600)", "--timeout", "1")
    assert (result.code, result.json["message"]) == (1, "the command did not finish within 1 s")


@pytest.mark.parametrize(
    "command", [["tool"], ["{bin}/tool"], ["sh", "-c", "{bin}/python -c 'import asker'"]]
)
def test_scripts_and_shell_lines_are_tried_in_the_copy(image, broken, command):
    image.install(
        "tool", "1.0", files={"tool.py": "def main():\n    import asker\n"}, scripts={"tool": "tool:main"}
    )
    words = [word.format(bin=image.python.parent) for word in command]
    assert image.pinsmith("fix", "--json", "--dry-run", "--", *words).changes == {"base": ("2.1", "1.2")}


def test_a_command_that_bypasses_the_copy_is_refused(image, broken, write):
    script = write("job.sh", f"{image.python} -c 'import asker'")
    assert run("sh", script).code == 1
    result = image.pinsmith("fix", "--", "sh", script)
    assert (result.code, "does not start" in result.err) == (2, True)


def test_imports_that_failed_before_do_not_block_another_repair(image, broken, publish):
    publish("peft", {"0.18": (1, "raise RuntimeError('unrelated')")}, "0.18")
    assert fix(image, "import asker").json["applied"]


def test_a_repair_that_breaks_the_stacks_imports_is_taken_back(image, broken, publish):
    publish("peft", {"0.18": (1, "import base; assert not hasattr(base, 'helper')")}, "0.18")
    assert (fix(image, "import asker").code, image.versions()["base"]) == (3, "2.1")


@pytest.mark.parametrize("words", [[], ["--", "no-such-program"], ["--timeout", "0", "--", "true"]])
def test_bad_usage_is_refused(image, words):
    assert image.pinsmith("fix", *words).code == 2


def test_a_dry_run_leaves_the_image_as_it_was_though_a_package_rewrites_itself(image, index):
    patch = "import os; open(__file__, 'a').write('#'); open(os.path.realpath(__file__) + '.bak', 'w')\n"
    image.add("patcher", "1", files={"patcher/__init__.py": patch})
    image.add("app", "1", ["lib"], files={"app/__init__.py": "import patcher\nfrom lib import old"})
    image.uv_install(index.add("lib", "2"))
    index.add("lib", "1", files={"lib/__init__.py": "old = 1"}, date="2025-12-01")
    before = image.tree()
    result = image.pinsmith("fix", "--dry-run", "--", "python", "-c", "import app")
    assert (result.code, "lib 1" in result.out, image.tree()) == (0, True, before)


@pytest.mark.parametrize(("command", "code"), [(["fix"], 2), (["run", "--fix"], 125)])
@pytest.mark.parametrize("value", ["lib @ file:///lib.whl", "./lib", "lib-1-py3-none-any.whl", ""])
def test_allow_takes_only_a_name(image, command, code, value):
    result = image.pinsmith(*command, "--allow", value, "--", "true")
    assert (result.code, "--allow takes" in result.err) == (code, True)


def test_a_run_that_prints_the_text_of_fail_on_has_failed(image, broken):
    host = "import logging\ntry:\n import asker\nexcept Exception:\n logging.exception('IMPORT FAILED')"
    assert fix(image, host, "--dry-run").changes == {}
    assert fix(image, host, "--dry-run", "--fail-on", "IMPORT FAILED").changes == {"base": ("2.1", "1.2")}


def test_the_same_image_and_failure_need_no_second_search(image, broken, index):
    for minor in range(3, 40):
        index.add("base", f"1.{minor}", files={"base/__init__.py": HAS if minor < 9 else LACKS})

    def wheels_read(*flags):
        index.requests.clear()
        assert fix(image, "import asker", "--dry-run", *flags).changes == {"base": ("2.1", "1.8")}
        return {path for path in index.requests if path.startswith("/files/base")}

    assert 1 < len(wheels_read()) < 16
    assert wheels_read() <= {"/files/base/base-1.8-py3-none-any.whl"}
    assert len(wheels_read("--no-cache")) > 1


def test_an_error_is_quoted_once(image, publish):
    publish("base", dict.fromkeys(("1", "2", "3"), (1, "raise RuntimeError('no luck')")), "3")
    result = image.pinsmith("fix", "--", "python", "-c", "import base")
    assert (result.code, "Trial 2" in result.err, (result.out + result.err).count("no luck")) == (1, True, 1)


def test_a_scripts_old_calls_take_one_trial_together(image, publish, write):
    for name in ("one", "two"):
        publish(name, {"1.0": (1, HAS), "2.0": (3, LACKS)}, "2.0")
    write("job.py", "import one, two\none.helper()\ntwo.helper()")
    result = image.pinsmith("fix", "--json", "--dry-run", "--", "python", "job.py")
    assert (result.changes, len(result.json["trials"])) == ({"one": ("2.0", "1.0"), "two": ("2.0", "1.0")}, 1)


@pytest.mark.parametrize(
    ("lost", "code"),
    [("base/core.py", "import base.core"), ("base/sub/__init__.py", "from base.sub import thing")],
)
def test_a_package_that_has_lost_the_file_is_installed_again(image, index, lost, code):
    files = {
        "base/__init__.py": "",
        "base/core.py": "",
        "base/sub/__init__.py": "thing = 1",
        "base/sub/a.py": "",
    }
    index.add("base", "1.0", files=files)
    image.add("base", "1.0", files=files)
    (image.site / lost).unlink()
    assert (fix(image, code).changes, image.run(code).code) == ({"base": ("1.0", "1.0")}, 0)

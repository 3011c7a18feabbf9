"""Each file in scenarios/ is a break in tiny packages, with its repair and the work that it takes.

`[fix]` is what a search with the command gives, and `[run]` what one with only the failure gives. There each
repair is put to the test by a start of the job. Both have:

    changes   the new version of each package; "" for a removal. Leave it out if there is no repair.
    trials    the runs in a copy of the image
    starts    for [run], the repairs that the job was started with; by default one, if there is a repair
    proven    for [run], whether the last of those needed no start
    says      words of the reason and the hint, if there is no repair
"""

import sys
from pathlib import Path

import pytest

from pinsmith.index.uv import Uv
from pinsmith.output import console
from pinsmith.repair.repair import Budget, Evidence, Refuted, Repair, find_repair
from pinsmith.repair.trials import Trials
from pinsmith.session import plans
from pinsmith.session.context import load_context
from pinsmith.session.options import Options

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

SCENARIOS = {
    path.stem: tomllib.loads(path.read_text(encoding="utf-8"))
    for path in sorted(Path(__file__).with_name("scenarios").glob("*.toml"))
}
CASES = [(name, mode) for name, scenario in SCENARIOS.items() for mode in ("fix", "run") if mode in scenario]
COMMAND = ("python", "job.py")


def publish(name, package, image, index):
    """A release is [month of 2025 or a date, source or files], and perhaps its own requirements."""
    for version, (day, source, *own) in package["releases"].items():
        files = source if isinstance(source, dict) else {f"{name.replace('-', '_')}/__init__.py": source}
        more = {"files": files, "python": package.get("pythons", {}).get(version)}
        requires = own or package.get("requires", ())
        index.add(name, version, requires, f"2025-{day:02}-01" if isinstance(day, int) else day, **more)
        if version == package.get("installed"):
            image.add(name, version, requires, **more)


def with_starts(context, session):
    """Do as `run --fix` does, but start the job in a copy. Return the answer, the trials and the starts."""
    job = Trials(context, session, Evidence(command=COMMAND), Budget(), console)
    failure, tried, trials = job.run_unchanged().failure, [], 0
    while True:
        found = find_repair(context, session, Evidence(failure, tried=tuple(tried)), Budget(), console)
        trials += len(found.trials)
        if not isinstance(found, Repair):
            return found, trials, len(tried)
        run = job.run(found.fix, found.plan)
        if run.passed:
            return found, trials, len(tried) + 1
        tried.append(Refuted(found, run.failure))


@pytest.mark.parametrize(("name", "mode"), CASES)
def test_scenario(name, mode, image, index, write, monkeypatch):
    scenario = SCENARIOS[name]
    for package_name, package in scenario["packages"].items():
        publish(package_name, package, image, index)
    for path, text in {"job.py": scenario["job"], **scenario.get("files", {})}.items():
        write(path, text)
    for variable, value in scenario.get("env", {}).items():
        monkeypatch.setenv(variable, value)
    options = Options(python=str(image.python), no_rules=True, requirements=tuple(scenario.get("pins", ())))
    context, before = load_context(options), image.tree()

    with plans.index_session(context, console) as session:
        if mode == "fix":
            found = find_repair(context, session, Evidence(command=COMMAND), Budget(), console)
            got = {"trials": len(found.trials)}
        else:
            found, trials, starts = with_starts(context, session)
            got = {"trials": trials, "starts": starts}

    expected = dict(scenario[mode])
    if isinstance(found, Repair):
        got["changes"] = {change.name: change.after or "" for change in found.plan.changes}
        got["changes"] |= {name: value or "" for name, value in found.fix.env}
        if mode == "run":
            got["proven"] = found.is_proven
    else:
        assert expected.pop("says", "no words") in f"{found.reason}. {found.hint}"
        assert found.passes or str(found.hint)
    if mode == "run":
        expected.setdefault("starts", int("changes" in expected))
    assert (got, image.tree()) == (expected, before)


def test_the_list_of_releases_costs_no_run_of_uv(image, index, monkeypatch):
    releases = {f"1.{minor}": [1, "def helper(): pass" if minor < 9 else ""] for minor in range(40)}
    publish("base", {"installed": "1.39", "releases": releases}, image, index)
    runs, run = [], Uv.run
    monkeypatch.setattr(Uv, "run", lambda *given, **more: runs.append(given) or run(*given, **more))
    context = load_context(Options(python=str(image.python)))
    with plans.index_session(context, console) as session:
        found = find_repair(context, session, Evidence(code="from base import helper"), Budget(), console)
    assert (found.description, len(found.trials)) == ("base 1.8", 1)
    assert len(runs) <= 3  # to plan the one trial, and to unpack it


@pytest.mark.parametrize(
    ("holds", "asker_release"), [([], ("3.0", "2025-04-01")), (["other<2"], ("1.0", "2025-01-01"))]
)
def test_a_lead_that_must_move_others_is_not_planned_while_a_smaller_one_waits(
    image, index, monkeypatch, holds, asker_release
):
    base = {"1.0": [1, ""], "2.0": [2, "def helper(): pass", "other>=2"]}
    asker = {"2.0": [3, "from base import helper"]}
    publish("base", {"installed": "1.0", "releases": base}, image, index)
    publish("asker", {"installed": "2.0", "releases": asker, "requires": ["base"]}, image, index)
    publish("other", {"installed": "1.0", "releases": {"1.0": [1, ""], "2.0": [2, ""]}}, image, index)
    image.add("holder", "1.0", holds)
    version, day = asker_release
    index.add("asker", version, ["base"], day, files={"asker/__init__.py": ""})
    planned, plan = set(), Trials.plan
    monkeypatch.setattr(Trials, "plan", lambda self, fix: planned.add(fix.install) or plan(self, fix))
    context = load_context(Options(python=str(image.python)))
    with plans.index_session(context, console) as session:
        found = find_repair(context, session, Evidence(code="import asker"), Budget(), console)
    assert (found.description, planned) == (f"asker {version}", {(f"asker=={version}",)})


@pytest.mark.parametrize(("is_only_told", "trials"), [(False, 1), (True, 0)])
def test_a_rules_repair_that_is_only_told_needs_no_trial(image, index, write, is_only_told, trials):
    publish("base", {"installed": "2.0", "releases": {"1.0": [1, "old = 1"], "2.0": [2, ""]}}, image, index)
    rule = 'id = "old"\nwhen = ["base>=2"]\nquiet = true\nbreaks = "It fails."\nfixes = [["base<2"]]'
    write("rules.toml", f"format = 1\n[[rule]]\n{rule}\nsymptom = \"cannot import name 'old'\"")
    write("job.py", "from base import old")
    context = load_context(Options(python=str(image.python), rules=("rules.toml",)))
    with plans.index_session(context, console) as session:
        failure = (
            Trials(context, session, Evidence(command=COMMAND), Budget(), console).run_unchanged().failure
        )
        found = find_repair(context, session, Evidence(failure, is_only_told=is_only_told), Budget(), console)
    assert (found.description, len(found.trials), found.is_proven) == ("base 1.0", trials, bool(trials))

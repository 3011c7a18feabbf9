"""`explain` on logs of real failures.

Each log in logs/ was printed by Python 3.11, in a venv with the releases that its test names.
Only the folder's path was changed, to /app.
"""

import sys
from pathlib import Path

import pytest

from pinsmith.checks.gate import check
from pinsmith.diagnosis import causes
from pinsmith.source.module_index import ModuleIndex
from tests.support.cases import case

LOGS = Path(__file__).parent / "logs"


def explain_without_rules(name, packages):
    examined = case(packages, rules=[])
    return causes.explain((LOGS / name).read_text(), ModuleIndex(examined), check(examined))


def as_of_this_python(name):
    """An image confirms only a log whose paths name its own Python."""
    own = "python{}.{}".format(*sys.version_info)
    Path(name).write_text((LOGS / name).read_text().replace("python3.11", own))
    return name


def first_cause(image, name):
    return image.pinsmith("explain", as_of_this_python(name), "--json").json["causes"][0]


@pytest.mark.parametrize(
    ("name", "packages", "rule"),
    [
        ("jinja2-markupsafe.txt", {"jinja2": "2.11.3", "markupsafe": "2.1.5"}, "jinja2-imports-soft-unicode"),
        (
            "starlette-httpx-chained.txt",
            {"starlette": "0.27.0", "httpx": "0.28.1"},
            "starlette-testclient-on-httpx-0.28",
        ),
    ],
)
def test_a_shipped_rule_recognises_its_real_error(image, name, packages, rule):
    for package, version in packages.items():
        image.add(package, version)
    cause = first_cause(image, name)
    assert (cause["id"], cause["confirmed"]) == (rule, True)


def test_without_a_rule_the_traceback_of_an_import_names_both_packages():
    packages = {"jinja2==2.11.3": ["markupsafe"], "markupsafe==2.1.5": []}
    [cause] = explain_without_rules("jinja2-markupsafe.txt", packages).causes
    assert cause.finding.what == (
        "jinja2 2.11.3 asks for markupsafe.soft_unicode, which markupsafe 2.1.5 does not have"
    )


def test_pytests_report_names_both_packages():
    packages = {"flask==2.2.5": ["werkzeug"], "werkzeug==3.1.3": []}
    [cause] = explain_without_rules("flask-werkzeug-pytest.txt", packages).causes
    assert (
        cause.finding.what == "flask 2.2.5 asks for werkzeug.__version__, which werkzeug 3.1.3 does not have"
    )


def test_the_source_says_whose_class_refused_an_argument_below_the_users_own_error(image):
    image.add(
        "starlette", "0.27.0", files={"starlette/testclient.py": "import httpx\n\nsuper().__init__(\n)\n"}
    )
    image.add("httpx", "0.28.1", files={"httpx/__init__.py": "class Client:\n    pass\n"})
    result = image.pinsmith(
        "explain", as_of_this_python("starlette-httpx-chained.txt"), "--json", "--no-rules"
    )
    [cause] = result.json["causes"]
    assert (cause["id"], cause["subjects"], cause["confirmed"]) == (
        "changed-signature",
        ["starlette", "httpx"],
        True,
    )

from dataclasses import replace

import pytest

from pinsmith.image import saved
from pinsmith.image.snapshot import Choices
from pinsmith.session.goals import build_goal, choices_of
from pinsmith.session.options import Options
from pinsmith.session.tool_settings import ToolSettings


def merged(recorded, project, flags):
    snapshot = replace(saved.load("empty"), choices=Choices(**recorded))
    goal, _, _ = build_goal(
        Options(**flags), ToolSettings("pyproject.toml", Choices(**project), ()), snapshot
    )
    return choices_of(goal, {})


@pytest.mark.parametrize(
    ("earlier", "later", "earlier_stays"),
    [
        ("requirements", "requirements", False),
        ("omits", "requirements", False),
        ("overrides", "requirements", True),
        ("requirements", "overrides", False),
        ("overrides", "overrides", False),
        ("omits", "overrides", False),
        ("requirements", "omits", False),
        ("overrides", "omits", False),
    ],
)
def test_a_later_layer_drops_what_an_earlier_one_says_of_a_package(earlier, later, earlier_stays):
    first = {earlier: ("app",) if earlier == "omits" else ("app==1",)}
    second = {later: ("app",) if later == "omits" else ("app==2",)}
    expected = Choices(**first, **second) if earlier_stays else Choices(**second)
    assert merged(first, second, {}) == expected
    assert merged(first, {}, second) == expected
    assert merged({}, first, second) == expected


def test_ignores_add_up_and_forget_drops_the_recorded_ones():
    recorded, project, flags = ({"ignores": (name,)} for name in "abc")
    assert merged(recorded, project, flags).ignores == ("a", "b", "c")
    assert merged(recorded, project, {**flags, "forget": True}).ignores == ("b", "c")

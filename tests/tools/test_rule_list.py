from pinsmith.knowledge import rules
from tools import rule_list


def test_the_page_is_current():
    assert rule_list.PAGE.read_text(encoding="utf-8") == rule_list.render(), "run: python -m tools.rule_list"


def test_every_rule_has_a_row():
    page = rule_list.render()
    assert [rule.id for rule in rules.shipped() if f"| `{rule.id}` (" not in page] == []

from pathlib import Path
from typing import NamedTuple

import pytest

from pinsmith.base.errors import BadInput
from pinsmith.knowledge import toml


def test_the_json_that_a_build_keeps_says_what_the_toml_does():
    paths = sorted(Path(toml.SHIPPED).rglob("*.toml"))
    assert paths
    for path in paths:
        assert toml.load(str(path)).data == toml.parse(path.read_text(encoding="utf-8"), path.name), path


def test_an_edited_copy_of_a_shipped_file_is_read_as_it_is(write):
    text = Path(toml.SHIPPED, "unsloth-l4.toml").read_text(encoding="utf-8")
    assert toml.load(str(write("unsloth-l4.toml", text.replace('"L4"', '"T4"')))).text("gpu") == "T4"


class _Row(NamedTuple):
    name: "str"
    title: "str"
    marks: "tuple[str, ...]"
    machine: "str" = "x86_64"


def test_a_record_is_read_by_the_names_of_its_fields():
    row = toml.root('title = "T"\nmarks = "one"', "t.toml")
    assert row.record(_Row, name="given") == _Row("given", "T", ("one",), "x86_64")
    with pytest.raises(BadInput, match=r"t\.toml: name: is missing"):
        row.record(_Row)
    with pytest.raises(BadInput, match=r"t\.toml: machine: should be text"):
        toml.root('title = "T"\nmachine = 1', "t.toml").record(_Row, name="given")

from pathlib import Path

from pinsmith.knowledge import toml


def test_the_json_that_a_build_keeps_says_what_the_toml_does():
    paths = sorted(Path(toml.SHIPPED).rglob("*.toml"))
    assert paths
    for path in paths:
        assert toml.load(str(path)).data == toml.parse(path.read_text(encoding="utf-8"), path.name), path


def test_an_edited_copy_of_a_shipped_file_is_read_as_it_is(write):
    text = Path(toml.SHIPPED, "unsloth-l4.toml").read_text(encoding="utf-8")
    assert toml.load(str(write("unsloth-l4.toml", text.replace('"L4"', '"T4"')))).text("gpu") == "T4"

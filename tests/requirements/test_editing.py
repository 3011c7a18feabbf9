import codecs

import pytest
from packaging.requirements import Requirement

from pinsmith.requirements import editor
from pinsmith.requirements.editor import CannotEdit

CAP = Requirement("my-base<=1.2")
KEY = ("tool", "uv", "constraint-dependencies")


def applies(requirement):
    return requirement.marker is None or requirement.marker.evaluate()


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", "my-base<=1.2\n"),
        ("a\r\n# my-base\r\n", "a\r\n# my-base\r\nmy-base<=1.2\r\n"),
        ("a\r\nb", "a\r\nb\r\nmy-base<=1.2"),
        ("my-base-2\n", "my-base-2\nmy-base<=1.2\n"),
        ("a \\\n", "a \\\n\nmy-base<=1.2\n"),
        ("a\rMy_Base  # why\rb\r", "a\rMy_Base<=1.2  # why\rb\r"),
        ("my.base [x, y] >= 1 ; os_name != 'x' # <3", "my.base [x, y] >= 1,<=1.2 ; os_name != 'x' # <3"),
        ("my-base>=1, <3, !=1.1\n", "my-base>=1, <=1.2, !=1.1\n"),
        ("my-base (>=1)\n", "my-base (>=1,<=1.2)\n"),
        ("my-base \\\n  ~=1.0 -C a=b\n", "my-base \\\n  ~=1.0,<=1.2 -C a=b\n"),
        ("my-base==1.*\n", "my-base==1.*,<=1.2\n"),
        ("my-base==1.2\n", "my-base==1.2\n"),
        ("my-base;os_name=='x'\nmy-base;os_name!='x'", "my-base;os_name=='x'\nmy-base<=1.2;os_name!='x'"),
    ],
)
def test_a_requirements_file_changes_in_one_place_and_only_once(before, after):
    assert editor.with_line(before, CAP, applies) == after
    assert editor.with_line(after, CAP, applies) == after


LIST = "[tool.uv]\nconstraint-dependencies = "
NEW = 'constraint-dependencies = ["my-base<=1.2"]'


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("[project]\r\nname = 'a'", f"[project]\r\nname = 'a'\r\n\r\n[tool.uv]\r\n{NEW}"),
        ("[tool.uv.sources]\n", f"[tool.uv.sources]\n\n[tool.uv]\n{NEW}\n"),
        ("[ tool.'uv' ] # [x]\n\n[b]\n", f"[ tool.'uv' ] # [x]\n{NEW}\n\n[b]\n"),
        ("[tool]\nuv.package = false # c\n", f"[tool]\nuv.package = false # c\nuv.{NEW}\n"),
        (f'a = """\n{LIST}[]\n"""\n', f'a = """\n{LIST}[]\n"""\n\n[tool.uv]\n{NEW}\n'),
        (LIST + "[]", LIST + '["my-base<=1.2"]'),
        (LIST + "[ 'a[x]' ] # ]", LIST + "[ 'a[x]', 'my-base<=1.2' ] # ]"),
        (LIST + '[\n\t"a"  # "b"\n]\n', LIST + '[\n\t"a",  # "b"\n\t"my-base<=1.2",\n]\n'),
        (LIST + '[\r\n  "a",\r\n]', LIST + '[\r\n  "a",\r\n  "my-base<=1.2",\r\n]'),
        (LIST + "[\n]", LIST + '[\n    "my-base<=1.2",\n]'),
        (LIST + """["a", 'My_Base>1; os_name!="x"']""", LIST + """["a", 'My_Base>1,<=1.2; os_name!="x"']"""),
    ],
)
def test_a_pyproject_changes_in_one_place_and_only_once(before, after):
    assert editor.with_item(before, KEY, CAP, applies) == after
    assert editor.with_item(after, KEY, CAP, applies) == after


@pytest.mark.parametrize("text", ["[tool]\nuv = { package = false }\n", LIST + "'a'\n"])
def test_toml_that_the_edit_would_break_is_refused(text):
    with pytest.raises(CannotEdit):
        editor.with_item(text, KEY, CAP, applies)


@pytest.mark.parametrize(
    ("mark", "encoding"),
    [
        (b"", "latin-1"),
        (codecs.BOM_UTF8, "utf-8"),
        (codecs.BOM_UTF16_LE, "utf-16-le"),
        (codecs.BOM_UTF16_BE, "utf-16-be"),
    ],
)
def test_the_encoding_the_mode_and_a_link_stay(tmp_path, mark, encoding):
    real, link = tmp_path / "real.txt", tmp_path / "link.txt"
    real.write_bytes(mark + "my-base # café\r\n".encode(encoding))
    real.chmod(0o640)
    link.symlink_to(real)
    original = editor.read(str(link))
    original.write(editor.with_line(original.text, CAP, applies))
    assert real.read_bytes() == mark + "my-base<=1.2 # café\r\n".encode(encoding)
    assert (link.is_symlink(), real.stat().st_mode & 0o777) == (True, 0o640)

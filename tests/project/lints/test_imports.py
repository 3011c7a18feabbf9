import json

import pytest


def notebook(*cells):
    return json.dumps({"cells": [{"cell_type": "code", "source": cell} for cell in cells]})


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"t.py": "import trl\nimport unsloth"}, [("error", "p/t.py:2")]),
        ({"t.py": "from peft import *\nfrom unsloth import *"}, [("warning", "p/t.py:2")]),
        ({"t.py": "import trl\nclass A:\n  def f(self):\n    import unsloth"}, [("error", "p/t.py:4")]),
        ({"t.py": "def f():\n  import trl\n  import unsloth"}, [("error", "p/t.py:3")]),
        ({"t.py": "import trl\nif fast:\n  import unsloth"}, [("warning", "p/t.py:3")]),
        ({"t.py": "from a import b\nimport unsloth", "a/b.py": "import trl"}, [("error", "p/t.py:2")]),
        ({"t.py": "import trl, a", "a.py": "import unsloth"}, [("error", "p/a.py:1")]),
        ({"t.py": "import unsloth, trl"}, []),
        ({"t.py": "import unsloth, a", "a.py": "import trl, unsloth"}, []),
        ({"t.py": "def f():\n  import trl\nimport unsloth\nf()"}, []),
        ({"t.py": "def f():\n  import trl\ndef g():\n  import unsloth"}, []),
        ({"t.py": "if TYPE_CHECKING:\n  import trl\nimport unsloth"}, []),
        ({"t.py": "import trl", "u.py": "import unsloth"}, []),
    ],
)
def test_unsloth_must_come_before_what_it_patches(stack, check, files, expected):
    assert check(files).rows == [("import-order", *row) for row in expected]


def test_a_notebook_is_one_program_and_findings_name_the_cell(stack, check):
    found = check({"n.ipynb": notebook("%%time\n!ls\nimport trl", "x = !ls\nlen?\nimport unsloth")})
    assert found.findings[0].what == "cell 2, line 3: unsloth is imported after trl (cell 1, line 3)"
    assert len(found.findings) == 1


def test_a_missing_module_is_an_error_only_where_it_is_certain_to_be_imported(check):
    found = check(
        """
        import os.path, yaml
        def main():
            import gone
        def rarely():
            import also_gone, yaml
        if __name__ == "__main__":
            raise SystemExit(main())
        """
    )
    assert [(f.subjects[0], f.severity, f.line) for f in found.findings] == [
        ("pyyaml", "error", 1),
        ("gone", "error", 3),
        ("also-gone", "warning", 5),
    ]
    assert found.fixes[0] == "install pyyaml"


@pytest.mark.parametrize(
    "files",
    [
        {"t.py": "try:\n  import gone\nexcept ImportError:\n  import other"},
        {"t.py": "with suppress(ImportError):\n  import gone"},
        {"t.py": "if use_it:\n  import gone"},
        {"t.py": "import mine, pkg.sub\nfrom . import x", "mine.py": "", "pkg/sub.py": ""},
        {"scripts/t.py": "import mine", "src/mine/__init__.py": ""},
        {"t.py": "import sys\nsys.path.append('vendor')\nimport gone"},
        {"t.py": "import os\nos.system('pip install gone')\nimport gone"},
        {"n.ipynb": notebook("!pip install {what}", "import gone")},
        {"n.ipynb": notebook("!git clone there", "import gone")},
    ],
)
def test_local_guarded_and_fetched_modules_are_fine(check, files):
    assert check(files).rows == []


def test_a_folder_of_data_does_not_provide_the_library_of_its_name(check):
    found = check({"t.py": "import datasets", "datasets/rows.jsonl": ""})
    assert found.rows == [("missing-import", "error", "p/t.py:1")]


def test_namespaces_and_editable_installs_provide_only_what_they_hold(image, check):
    image.add(
        "protobuf", "5", files={"google/protobuf/__init__.py": "", "google/protobuf/text_format.py": ""}
    )
    image.add("mine", "1", files={"__editable___mine_1_finder.py": "MAPPING = {'mine': '/src/mine'}"})
    found = check("import google.protobuf.text_format, mine\nimport google.colab")
    assert found.rows == [("missing-import", "error", "p/t.py:2")]


def test_a_package_that_the_requirements_name_is_reported_there_alone(check):
    found = check({"t.py": "import yaml", "requirements.txt": "PyYAML"})
    assert found.rows == [("unmet-requirement", "error", "p/requirements.txt:1")]


def test_a_saved_list_answers_for_well_known_and_retired_modules(check, write):
    write("list.txt", "opencv-python==4.0\n")
    found = check("import cv2, obscure\nimport yaml\nimport audioop", on="list.txt", python_version="3.13")
    assert found.fixes == ["install pyyaml", "install audioop-lts"]


def test_a_syntax_error_is_reported_and_the_other_files_are_still_checked(check):
    found = check({"a.py": "x = 1\ndef f(:\n", "b.py": "import gone", "c.py": "x = " + "(" * 5000})
    assert found.rows == [
        ("syntax-error", "error", "p/a.py:2"),
        ("missing-import", "error", "p/b.py:1"),
        ("syntax-error", "error", "p/c.py:1"),
    ]

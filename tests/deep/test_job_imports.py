"""`check --deep` runs the job's own imports, and none of the user's code."""

import json
import os

import pytest

from tests.deep.test_deep import skipped

BROKEN = "from base import gone\n"
LAZY = """
def __getattr__(name):
    if name == "Model":
        import lazy.model
        return lazy.model
    raise AttributeError(name)
"""
TRIPWIRE = "import os; open(os.environ['TRIPWIRE'], 'w')\n"


@pytest.fixture
def deep(image, write, tmp_path):
    """Call it with a script's text. It fails the test if any code has touched the tripwire."""

    def check(script, *arguments, env=()):
        write("job.py", script)
        variables = {"TRIPWIRE": str(tmp_path / "tripped"), **dict(env)}
        result = image.pinsmith(
            "check", "--deep", "--json", "--no-rules", "job.py", *arguments, env=variables
        )
        assert not os.path.exists("tripped")
        return result

    image.add("base", "2.0")
    return check


def severities(result):
    return [finding["severity"] for finding in result.json["findings"] if finding["severity"] != "note"]


def test_a_name_that_only_fails_when_it_is_loaded_is_an_error_at_its_line(image, deep):
    image.add("lazy", "1.0", files={"lazy/__init__.py": LAZY, "lazy/model.py": BROKEN})
    assert deep("import lazy\n").code == 0
    result = deep(TRIPWIRE + "from lazy import Model\n")
    error = result.json["findings"][0]
    assert (result.code, error["subjects"], error["file"], error["line"]) == (
        1,
        ["lazy", "base"],
        "job.py",
        2,
    )


def test_the_imports_run_in_the_projects_order(image, deep):
    image.add("zz", "1.0").add("aa", "1.0", files={"aa.py": "import sys; sys.modules['zz']"})
    assert deep("import zz\nimport aa\n").code == 0
    assert deep("import aa\nimport zz\n").code == 1


@pytest.mark.parametrize("code", [BROKEN, "import os; os._exit(1)"])
def test_an_uncertain_import_is_a_warning_and_hides_no_later_one(image, deep, code):
    image.add("maybe", "1.0", files={"maybe.py": code})
    result = deep("import sys\nif sys.argv[1:]:\n    import maybe\nimport base\n")
    assert (result.code, severities(result)) == (0, ["warning"])
    assert ("imports-passed", "base") in result.findings


def test_a_cause_that_an_uncertain_import_meets_first_is_still_one_error(image, deep):
    image.add("app", "1.0", files={"app.py": BROKEN})
    result = deep("try:\n    from app import x\nexcept ImportError:\n    pass\nimport app\n")
    assert (result.code, severities(result)) == (1, ["error"])


def test_a_missing_module_is_one_error_only_where_the_import_is_certain(image, deep):
    image.add("app", "1.0", ['absent; extra == "more"'], files={"app.py": "import absent"})
    assert severities(deep("import app\n")) == ["error"]
    assert severities(deep("import absent\n")) == ["error"]
    assert severities(deep("try:\n    import app\nexcept ImportError:\n    pass\n")) == []


def test_the_stack_that_the_project_never_uses_fails_no_verdict(image, deep):
    image.add("peft", "0.18", files={"peft.py": BROKEN}).add("torch", "2.10.0+cu128")
    image.add("torchvision", "0.25.0", files={"torchvision/__init__.py": "class ops: nms = lambda: 1 / 0"})
    assert image.pinsmith("check", "--deep", "--no-rules").code == 1
    assert severities(deep("import base\n")) == []
    assert severities(deep("print(1)\n")) == []


def test_an_operator_of_a_package_that_the_project_imports_counts(image, deep):
    image.add("torch", "2.10.0+cu128", files={"torch/__init__.py": "def ones(*_): raise OSError('bad')"})
    assert deep("import torch\n").code == 1


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("raise ImportError('libcuda.so.1: cannot open shared object')", "needs a GPU"),
        ("class OfflineModeIsEnabled(OSError): pass\nraise OfflineModeIsEnabled('no')", "offline"),
    ],
)
def test_what_cannot_be_tried_here_is_skipped(image, deep, code, reason):
    image.add("app", "1.0", files={"app.py": code})
    result = deep("import app\n")
    assert (result.code, reason in skipped(result)["import app"]) == (0, True)


@pytest.mark.parametrize("env", [{}, {"PYTHONPATH": "."}])
def test_a_local_module_that_shadows_a_package_is_never_run(image, deep, write, env):
    image.add("app", "1.0", files={"app.py": "import base"})
    write("base.py", TRIPWIRE)
    result = deep("import app\nimport base\n", env=env)
    assert result.code == 0
    assert ("your own code" in skipped(result).get("import app", "")) == bool(env)


@pytest.mark.parametrize("editable", [True, False])
def test_an_install_of_the_project_itself_is_never_run(image, deep, write, tmp_path, editable):
    write("src/mine/__init__.py", TRIPWIRE)
    files = {"mine.pth": f"{tmp_path / 'src'}\n"} if editable else {"mine/__init__.py": TRIPWIRE}
    origin = {"url": tmp_path.as_uri(), "dir_info": {"editable": editable}}
    image.add("mine", "1.0", files=files | {"mine-1.0.dist-info/direct_url.json": json.dumps(origin)})
    image.add("plugin-host", "1.0", files={"plugin_host.py": "import mine"})
    write("wanted.txt", "mine\n")
    result = deep("import mine\nimport plugin_host\n", "-r", "wanted.txt")
    assert (result.code, "your own code" in skipped(result)["import plugin_host"]) == (0, True)


def test_a_class_that_is_read_from_a_lazy_module_is_loaded_and_so_is_a_star(image, deep):
    image.add(
        "lazy", "1.0", files={"lazy/__init__.py": "__all__ = ['Model']" + LAZY, "lazy/model.py": BROKEN}
    )
    assert deep("import lazy as z\nz.Model.load()\n").code == 1
    assert deep("from lazy import *\n").code == 1
    assert deep("import lazy\nif hasattr(lazy, 'Model'):\n    lazy.Model\n").code == 0


@pytest.mark.parametrize(
    ("script", "code"),
    [
        ("import os\nos.environ['BACKEND'] = 'plain'\nimport app", 0),
        ("from os import environ\nenviron.setdefault('BACKEND', 'plain')\nimport app", 0),
        ("import settings\nimport app", 0),
        ("import os\nimport app\nos.environ['BACKEND'] = 'plain'", 1),
        ("import os\n# os.environ['BACKEND'] = 'plain'\nimport app", 1),
    ],
)
def test_an_import_gets_the_variables_that_the_code_has_set_by_then(image, deep, write, script, code):
    image.add("app", "1.0", files={"app.py": f"import os\nif os.getenv('BACKEND') != 'plain':\n    {BROKEN}"})
    write("settings.py", f"{TRIPWIRE}os.environ['BACKEND'] = 'plain'\n")
    assert deep(script).code == code


def test_the_code_cannot_give_the_steps_a_path_or_take_them_online(image, deep):
    checks = "import os\nassert os.environ['HF_HUB_OFFLINE'] == '1' and 'HOOK' not in os.environ\n"
    image.add("app", "1.0", files={"app.py": checks})
    assert (
        deep("import os\nos.environ['HF_HUB_OFFLINE'] = '0'\nos.environ['HOOK'] = '/a/b'\nimport app").code
        == 0
    )


@pytest.mark.parametrize(
    ("fault", "repair", "code"),
    [
        (BROKEN, "import base\nbase.gone = None", 0),
        (BROKEN, "import base\nsetattr(base, 'gone', None)", 0),
        ("import base.old", "import sys\nsys.modules['base.old'] = sys", 0),
        (BROKEN, "import os\nos.system('pip install base==1.0')", 0),
        (BROKEN, "import base\nbase.other = None", 1),
        (BROKEN, "import os\nos.system('pip install other')", 1),
    ],
)
def test_only_a_fault_that_the_code_repairs_itself_is_skipped(image, deep, fault, repair, code):
    image.add("app", "1.0", files={"app.py": fault})
    result = deep(f"{repair}\nimport app\n")
    assert (result.code, "your code" in skipped(result).get("import app", "")) == (code, code == 0)

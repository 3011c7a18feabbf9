"""What `preflight` says of the job's code, in which order, and what `--save` writes."""

import json
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
import yaml

from pinsmith.base.process import time_limit
from pinsmith.commands.preflight import sdists
from tests.commands.preflight.support import add_app, errors, fix_of, preflight
from tests.support.images import pinsmith

ROOT = Path(__file__).parents[3]
LAZY = """
def __getattr__(name):
    from langchain_community import llms

    return getattr(llms, name)


__all__ = ["Model"]
"""


@pytest.fixture
def chain(index):
    """chain 1 has dropped a module and a name. Before that, it took one name from another package."""
    old = {"chain/__init__.py": "Agent = 1", "chain/prompts.py": "", "chain/llms.py": LAZY}
    index.add("chain", "0.3", files=old)
    index.add("chain", "1.0", files={"chain/__init__.py": "", "chain/other.py": ""})
    community = {"langchain_community/__init__.py": "", "langchain_community/llms.py": "Model = 1"}
    index.add("langchain-community", "1.0", files=community)


def found(result, severity):
    return [
        (each["id"], each.get("file")) for each in result.json["findings"] if each["severity"] == severity
    ]


def test_what_a_release_has_removed_is_an_error_at_each_line_with_one_cap(chain, write):
    write("requirements.txt", "chain\n")
    write("app.py", "import chain.prompts\nfrom chain import Agent\n")
    result = pinsmith("preflight")
    assert result.code == 1
    assert re.findall(r"error +app.py:(\d)", result.out) == ["1", "2"]
    assert result.out.count("write `chain<1` at requirements.txt:1") == 1


def test_save_goes_on_until_nothing_is_foreseen_and_keeps_the_rest_of_the_file(chain, write):
    path = write("requirements.txt", "")
    path.write_bytes(b"\xef\xbb\xbf# mine\r\nchain>=0.1  # why\r\n")
    write("app.py", "from chain.llms import Model\n")
    result = preflight("--save")
    assert (result.code, result.json["verdict"], len(result.json["saved"])) == (0, "ok", 2)
    assert path.read_bytes() == b"\xef\xbb\xbf# mine\r\nchain>=0.1,<1  # why\r\nlangchain-community\r\n"
    assert preflight("--save").json["saved"] == []


def test_save_writes_into_a_pyproject(chain, write):
    path = write("pyproject.toml", '[project]\nname = "mine"\nversion = "1"\ndependencies = ["chain"]\n')
    write("app.py", "import chain.prompts\n")
    assert preflight("--save").code == 0
    assert 'dependencies = ["chain<1"]' in path.read_text()


@pytest.mark.parametrize("line", ["chain==1.0", "chain>=1"])
def test_save_only_suggests_a_change_to_the_users_own_pin(chain, write, line):
    path = write("requirements.txt", f"{line}\n")
    write("app.py", "import chain.prompts\n")
    result = preflight("--save")
    assert (result.code, result.json["saved"], path.read_text()) == (1, [], f"{line}\n")
    assert f"at requirements.txt:1, in place of `{line}`" in fix_of(result, "unknown-name")


@pytest.mark.parametrize(
    ("code", "fails"),
    [
        ("from chain import Agent", True),
        ("import chain as c\nclass Mine(c.Agent): ...", True),
        ("import chain.prompts", True),
        ("try:\n    from chain import Agent\nexcept ImportError:\n    pass", False),
        ("import chain\nif old:\n    chain.Agent\nx = chain.Agent if old else None", False),
        ("from __future__ import annotations\nimport chain\ndef f(x: chain.Agent): chain.Agent", False),
        ("import chain\nchain.Agent = 1\nx = chain.Agent", False),
    ],
)
def test_an_old_library_that_cannot_load_is_found_with_no_rule(chain, index, write, code, fails):
    files = {
        "old/__init__.py": "from . import inner",
        "old/inner.py": code,
        "old/unused.py": "import chain.x",
    }
    index.add("old", "1.0", ["chain"], date="2020-01-01", files=files)
    write("requirements.txt", "old==1.0\n")
    write("app.py", "import old\n")
    result = preflight()
    assert errors(result) == ({"old-library": "requirements.txt:1"} if fails else {})
    assert not fails or fix_of(result, "old-library") == "add `chain<1` to requirements.txt"


def test_an_old_library_gets_the_dependency_of_its_day_where_few_releases_fit(index, write):
    for major in range(1, 9):
        code = "Agent = 1" if major == 2 else ""
        index.add("chain", f"{major}.0", date=f"{2017 + major}-01-01", files={"chain/__init__.py": code})
    index.add(
        "old", "1.0", ["chain"], date="2019-06-01", files={"old/__init__.py": "from chain import Agent"}
    )
    write("requirements.txt", "old==1.0\n")
    write("app.py", "import old\n")
    assert fix_of(preflight(), "old-library") == "add `chain<3` to requirements.txt"


def test_a_fault_on_the_likeliest_python_is_no_ok_and_is_saved_against(index, write):
    own = "{}.{}".format(*sys.version_info)
    index.add("chain", "0.3", files={"chain/__init__.py": "Agent = 1"})
    index.add("chain", "1.0", python=f"=={own}.*", files={"chain/__init__.py": ""})
    path = write("requirements.txt", "chain\n")
    write("app.py", "from chain import Agent\n")
    assert preflight().json["verdict"] == "unsure"
    assert (preflight("--save").json["verdict"], path.read_text()) == ("ok", "chain<1\n")


def test_a_warning_about_a_name_that_the_job_uses_is_no_ok_and_is_saved_against(chain, write):
    rule = 'id = "r"\nwhen = ["chain>=1"]\nseverity = "warning"\nnames = ["chain.other"]\nbreaks = "No."'
    flags = ("--rules", write("r.toml", f'format = 1\n[[rule]]\n{rule}\nfixes = [["chain<1"]]'))
    path = write("requirements.txt", "chain\n")
    write("app.py", "import chain\nchain.__name__\n")
    assert preflight(*flags).json["verdict"] == "ok"
    write("app.py", "import chain\nif chain:\n    from chain import other\n")
    assert "whether r comes true for chain" in preflight(*flags).json["unchecked"]
    preflight("--save", *flags)
    assert path.read_text() == "chain<1\n"


def test_a_change_that_the_table_knows_needs_no_search_through_the_releases(index, write):
    for version in ("4.57.0", "5.0.0", "5.1.0", "5.2.0"):
        code = "TFBertModel = 1" if version < "5" else ""
        index.add("transformers", version, files={"transformers/__init__.py": code})
    write("requirements.txt", "transformers\n")
    write("app.py", "from transformers import TFBertModel\n")
    assert fix_of(preflight(), "unknown-name").startswith("write `transformers<5`")
    assert not any("5.1.0" in path and path.endswith(".whl") for path in index.requests)


def test_a_name_that_no_release_has_moves_nothing(chain, write):
    path = write("requirements.txt", "chain\n")
    write("app.py", "from chain import Typo\n")
    assert (preflight("--save").code, path.read_text()) == (1, "chain\n")


@pytest.mark.parametrize(
    ("files", "unchecked"),
    [
        ({"app.py": "import lib"}, None),
        ({"app.py": "import lib, os\nos.system('pip install x')"}, "app.py, which installs packages"),
        ({"app.py": "import lib, os\nif os.name:\n    lib.gone()"}, "whether the job reaches app.py:3"),
        ({}, "no code of the job was found"),
        ({"app.py": "import lib, pandas"}, "pandas, which no line is seen to install"),
        (
            {
                "app.py": "import lib",
                "Dockerfile": "FROM python:3.11\nCOPY . .\nRUN pip install lib && make\nCMD python app.py",
            },
            "Dockerfile:3: make",
        ),
    ],
)
def test_the_last_line_is_ok_only_if_the_imports_were_checked(index, write, files, unchecked):
    add_app(index)
    for path, text in {"requirements.txt": "lib\n", **files}.items():
        write(path, text)
    result = pinsmith("preflight")
    last = result.out.splitlines()[-1]
    assert (result.code, last.split()[0]) == (0, "unsure" if unchecked else "ok")
    assert (unchecked or "no problems") in last


def test_examples_tests_and_optional_imports_get_one_line_together(index, write):
    add_app(index)
    extras = '[project.optional-dependencies]\nplot = ["matplotlib"]\n'
    write("pyproject.toml", f'[project]\nname = "mine"\nversion = "1"\ndependencies = ["lib"]\n{extras}')
    write("src/mine/__init__.py", "import lib\ndef draw():\n    import matplotlib\n")
    write("src/mine/backend.py", "import scipy\n")
    for name in ("benchmark/a.py", "benchmark/b.py", "demo/show.py"):
        write(name, "import mine, pandas\n")
    cells = [{"cell_type": "code", "source": "!pip install absent\nimport mine"}]
    write("examples/tour.ipynb", json.dumps({"nbformat": 4, "cells": cells}))
    result = preflight()
    assert (result.json["verdict"], found(result, "warning")) == ("ok", [])
    noted = {file for _, file in found(result, "note")}
    assert noted == {"benchmark/", "demo/", "examples/tour.ipynb", "src/mine/backend.py"}
    assert [line.split()[0] for line in pinsmith("preflight").out.splitlines()] == ["note", "gets", "ok"]
    assert preflight("examples/tour.ipynb").code == 1


def test_a_package_that_many_files_lack_is_shown_once(index, write):
    add_app(index)
    write("requirements.txt", "lib\n")
    for name in "abc":
        write(f"{name}.py", "import pandas\n")
    assert found(preflight(), "warning") == [("missing-import", "a.py")]


def test_a_pin_that_no_python_can_have_is_named_before_one_that_the_guessed_python_cannot(index, write):
    own, other = sys.version_info[1], 12 if sys.version_info[1] != 12 else 11
    index.add("early", "1.0", python=f"==3.{other}.*,!=3.{own}.*")
    index.add("late", "2.0")
    write("requirements.txt", "early==1.0\nlate==1.0\n")
    result = preflight()
    assert errors(result) == {"no-solution": "requirements.txt:2"}


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_an_error_survives_ctrl_c_during_the_search_for_its_edit(chain, index, write, flags):
    write("requirements.txt", "chain>=1\n")
    write("app.py", "import chain.prompts\n")
    is_searching, may_answer = threading.Event(), threading.Event()

    def hang(path):
        if "chain-0.3" in path:
            is_searching.set()
            may_answer.wait(120)

    index.fault = hang
    command = [sys.executable, "-m", "pinsmith", "preflight", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        assert is_searching.wait(120)
        child.send_signal(signal.SIGINT)
        may_answer.set()
        assert "chain 1.0 has no prompts" in child.stdout.read()
    assert child.returncode == 130


def test_the_time_limit_ends_work_that_catches_its_own_errors():
    with time_limit(0.01):
        while True:
            with pytest.raises(ZeroDivisionError):
                time.sleep(1 / 1000) or 1 / 0
    assert signal.getitimer(signal.ITIMER_REAL) == (0, 0)


@pytest.mark.parametrize(("code", "fragile"), [("import fast", {"fast": ["torch"]}), ("x = 1", {})])
def test_an_extension_that_a_build_silently_leaves_out_is_seen(tmp_path, code, fragile):
    setup = (
        "try:\n    import torch\n    made = [CUDAExtension(name='fast')]\nexcept ImportError:\n    made = []"
    )
    (tmp_path / "a-1/a").mkdir(parents=True)
    (tmp_path / "a-1/setup.py").write_text(setup)
    (tmp_path / "a-1/a/__init__.py").write_text(code)
    archive = shutil.make_archive(tmp_path / "a", "gztar", tmp_path, "a-1")
    assert sdists.of_archive(Path(archive).read_bytes()).fragile_extensions == fragile


def test_deep_runs_an_import_whose_package_has_another_name(index, write):
    index.add("python-odd", "1.0", files={"odd/__init__.py": "raise RuntimeError('broken')"})
    python = "{}.{}".format(*sys.version_info)
    write("Dockerfile", f"FROM python:{python}\nCOPY . .\nRUN pip install python-odd\nCMD python main.py")
    write("main.py", "import odd\n")
    assert errors(preflight("--deep")) == {"fails-inside": "main.py:1"}


@pytest.mark.parametrize("path", [".python-version", "setup.cfg", "a/.dockerignore", "Dockerfile.gpu"])
def test_the_hook_runs_for_each_file_that_can_change_the_verdict(path):
    assert re.search(yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())[0]["files"], path)


def test_a_lazy_name_does_not_take_a_release_further_back_than_the_others_need(index, write):
    lazy = 'Agent = 1\n__all__ = ["Lazy"]\ndef __getattr__(name):\n    return load(name)'
    for version, code in (("0.1", "Agent = Lazy = 1"), ("0.3", lazy), ("1.0", "")):
        index.add("chain", version, files={"chain/__init__.py": code})
    write("requirements.txt", "chain\n")
    write("app.py", "from chain import Agent\nfrom chain import Lazy\n")
    assert fix_of(preflight(), "unknown-name").startswith("write `chain<1`")

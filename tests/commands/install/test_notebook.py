"""The Python API in a real Jupyter kernel."""

import json
import re
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import pytest
from jupyter_client import KernelManager

from pinsmith._api import notebook
from tests.support.images import run
from tests.support.recipes import SHOW, documented


@dataclass
class Cell:
    is_ok: bool
    outputs: list  # the text of each output, as the notebook shows it in the end
    updates: list  # every text that an output had on the way
    error: str


@contextmanager
def kernel(image):
    # The kernel's own packages come from the test environment, behind the image's.
    outer = next(path for path in sys.path if path.endswith("site-packages"))
    launch = f"import sys; sys.path.append({outer!r}); from ipykernel.kernelapp import main; main()"
    manager = KernelManager(ip="127.0.0.1")
    manager.kernel_spec.argv = [str(image.python), "-c", launch, "-f", "{connection_file}"]
    manager.start_kernel()
    client = manager.blocking_client()
    client.start_channels()

    def execute(code):
        messages, outputs, updates = [], {}, []
        reply = client.execute_interactive(code, timeout=120, output_hook=messages.append)["content"]
        for number, content in enumerate(message["content"] for message in messages):
            if "data" in content:
                updates.append(content["data"]["text/plain"])
                outputs[content.get("transient", {}).get("display_id", number)] = updates[-1]
            elif "text" in content:
                outputs[number] = content["text"]
        return Cell(
            reply["status"] == "ok", list(outputs.values()), updates, "".join(reply.get("traceback", ""))
        )

    try:
        client.wait_for_ready(120)
        yield execute
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def test_the_documented_cell(image, profile, home_of_pinsmith):
    image.add("app", "1")
    cell = documented("Colab and Kaggle", profile)
    with kernel(image) as execute:
        execute("import app")
        repaired, again = execute(cell), execute(cell)
    assert "Restart the kernel" in repaired.error and "Restart the kernel" in again.error
    assert repaired.error.startswith("PinsmithError: app changed on disk") and "_api" not in repaired.error
    (output,) = repaired.outputs
    assert "app" in output and "no problems" in output and "..." not in output
    with kernel(image) as execute:
        gate, shown = execute(cell), execute(SHOW)
    assert gate.is_ok and len(gate.outputs) == 1 and len(gate.outputs[0].splitlines()) == 1
    assert "".join(shown.outputs) == "2 0 None\n"


def test_progress_is_one_line_that_changes_and_goes_away(image, index, home_of_pinsmith):
    index.add("slow", "1", files={"slow.py": "import time; time.sleep(1.2)"})
    with kernel(image) as execute:
        cell = execute("import pinsmith; pinsmith.require(requirements=['slow'], install=True)")
    assert cell.is_ok and len(cell.outputs) == 1 and "verifying" not in cell.outputs[0]
    assert {text.count("verifying") for text in cell.updates} == {0, 1}


def test_one_call_explains_a_failed_cell_and_its_offer_repairs_it(image, index, home_of_pinsmith):
    image.add("asker", "1", ["base"], files={"asker.py": "from base import gone"})
    image.add("base", "2", files={"base.py": ""})
    index.add("asker", "1", ["base"], date="2025-02-01", files={"asker.py": "from base import gone"})
    index.add("base", "1", date="2025-01-01", files={"base.py": "gone = 1"})
    index.add("base", "2", date="2025-03-01", files={"base.py": ""})
    with kernel(image) as execute:
        assert "no error to explain" in execute("import pinsmith; pinsmith.explain()").error
        assert not execute("import asker").is_ok
        (explanation,) = execute("pinsmith.explain()").outputs
        offer = re.search(r"run: (pinsmith\.require\(.*)", explanation)[1]
        assert "Restart the kernel" in execute(offer).error  # the failed import has loaded base
    assert image.run("import asker").code == 0


FIRST_CELL = "import pinsmith; pinsmith.require(fix=True)"


@pytest.fixture
def two_old_calls(image, index, home_of_pinsmith):
    """Release 2 of each library has dropped its function `old`."""
    for name in ("first", "second"):
        image.add(name, "2", files={f"{name}.py": "def new(): return 2"})
        index.add(name, "1", date="2025-01-01", files={f"{name}.py": "def old(): return 1"})
        index.add(name, "2", files={f"{name}.py": "def new(): return 2"})
    return ["import first, second", "first.old()", "second.old()"]


def save_notebook(write, cells):
    rows = [{"cell_type": "code", "source": source, "metadata": {}, "outputs": []} for source in cells]
    return write("old.ipynb", json.dumps({"cells": rows, "metadata": {}, "nbformat": 4, "nbformat_minor": 4}))


def test_a_later_cell_is_repaired_and_told_what_to_do(image, index, two_old_calls):
    index.add("tiktoken", "1")
    with kernel(image) as execute:
        assert execute(FIRST_CELL).is_ok and execute(FIRST_CELL).is_ok
        assert not execute("1 / 0").outputs and not execute("{}['key']").outputs

        missing = execute("%%capture\nimport tiktoken")
        assert "".join(missing.outputs).count("Run the cell again") == 1
        assert execute("import tiktoken").is_ok

        execute("import first, second")
        both = execute("first.old()\nsecond.old()")
        assert not both.is_ok and "Restart the kernel" in both.outputs[-1]
    assert image.versions().items() >= {"first": "1", "second": "1"}.items()


def test_a_notebook_that_the_server_names_is_repaired_before_it_fails(
    image, two_old_calls, write, monkeypatch
):
    cells = [FIRST_CELL, *two_old_calls]
    monkeypatch.setenv("JPY_SESSION_NAME", str(save_notebook(write, [*cells, "import my_typing_mistake"])))
    with kernel(image) as execute:
        for result in map(execute, cells):
            assert result.is_ok, (result.outputs, result.error)


@pytest.mark.parametrize(
    ("command", "found"),
    [
        ("/bin/jupyter-execute old.ipynb", "old.ipynb"),
        ("python -m nbconvert --execute --output out.ipynb old.ipynb", "old.ipynb"),
        ("/bin/papermill old.ipynb out.ipynb", "old.ipynb"),
        ("/bin/papermill old.ipynb not-yet.ipynb", "old.ipynb"),
        ("/bin/jupyter-execute old.ipynb other.ipynb", None),
        ("/bin/jupyter-notebook old.ipynb", None),  # a server has kernels for other notebooks too
    ],
)
def test_a_program_that_runs_a_whole_notebook_names_it(write, monkeypatch, command, found):
    monkeypatch.delenv("JPY_SESSION_NAME", raising=False)
    save_notebook(write, ["import second"]).rename("other.ipynb")
    save_notebook(write, ["import first", "rate = 2"]).rename("out.ipynb")
    save_notebook(write, ["import first"])
    in_kernel = (
        "import os, types; from pinsmith._api import notebook; os.chdir('/')\n"
        "notebook.ipython_shell = lambda: types.SimpleNamespace(user_ns={})\n"
        "with notebook.own_notebook() as path: print(path and os.path.relpath(path, os.environ['HERE']))"
    )
    monkeypatch.setenv("HERE", str(Path.cwd()))
    runner = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {in_kernel!r}])"
    assert run(sys.executable, "-c", runner, *command.split()).out == f"{found}\n"


def test_a_known_break_that_is_left_says_how_to_have_it_repaired(image, index, home_of_pinsmith, write):
    image.add("flask", "2.2.2", ["werkzeug"]).add("werkzeug", "3.0.0")
    index.add("flask", "2.2.5", ["werkzeug"])
    save_notebook(write, [FIRST_CELL, "import flask"])
    with kernel(image) as execute:
        assert 'project="NAME.ipynb"' in "".join(execute(FIRST_CELL).outputs)
        assert image.versions()["flask"] == "2.2.2"
        named = execute("pinsmith.require(fix=True, project='old.ipynb')")
    assert named.is_ok and "NAME" not in "".join(named.outputs) and image.versions()["flask"] == "2.2.5"


def test_explain_repairs_a_whole_notebook_and_never_blames_the_shell(image, two_old_calls, write):
    save_notebook(write, ["%pip install -U second", *two_old_calls])
    with kernel(image) as execute:
        execute("import pinsmith; pinsmith.require('no-such-profile')")
        assert "pinsmith's own" in execute("pinsmith.explain()").outputs[0]
        execute("import first")
        execute("first.old()")
        (explanation,) = execute("pinsmith.explain()").outputs
        assert "first" in explanation and "ipython" not in explanation.lower()
        (repaired,) = execute("pinsmith.explain(fix=True, project='old.ipynb')").outputs
    assert "Restart the kernel" in repaired and image.versions()["second"] == "1"


def test_fix_works_in_ipython_at_a_terminal(image, two_old_calls):
    outer = next(path for path in sys.path if path.endswith("site-packages"))
    launch = f"import sys; sys.path.append({outer!r}); import IPython; IPython.start_ipython()"
    lines = [FIRST_CELL, "from first import old", "exit"]
    result = run(image.python, "-c", launch, "--simple-prompt", input="\n".join(lines) + "\n")
    assert "Restart the kernel" in result.err and image.versions()["first"] == "1"


def test_the_notebook_comes_from_colab_or_is_the_one_with_the_failed_cell(write, monkeypatch):
    monkeypatch.setattr(notebook, "ipython_shell", lambda: SimpleNamespace(user_ns={}))
    monkeypatch.delenv("JPY_SESSION_NAME", raising=False)
    saved = save_notebook(write, ["import first", "%cd .\nfirst.old()"]).read_text()
    write("other.ipynb", saved.replace("old()", "new()"))
    write("broken.ipynb", "{")

    def found(script):
        with notebook.own_notebook(script) as path:
            return path and Path(path).name

    assert found("import first\nget_ipython().run_line_magic('cd', '.')\nfirst.old()\n") == "old.ipynb"
    assert (found("import first\n"), found("")) == ("cell.py", None)
    browser = SimpleNamespace(blocking_request=lambda *_, **__: {"ipynb": json.loads(saved)})
    monkeypatch.setitem(sys.modules, "google.colab._message", browser)
    assert found("") == "notebook.ipynb"

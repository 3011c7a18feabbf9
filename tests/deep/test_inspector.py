import json
import sys
from pathlib import Path

import pytest

from pinsmith.deep import inspector

LIBRARY = """
import functools
from .bar import bar

def passing(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)
    return wrapper

def renaming(function, name="old"):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        kwargs.pop(name, None)
        return function(*args, **kwargs)
    return wrapper

def plain(a, *, new=1): raise SystemExit("it was called")
def open_ended(**more): ...
checked, renamed, cached = passing(plain), renaming(plain), functools.lru_cache(plain)
run = None
ops = type(functools)('made.later')

class Model:
    def __init__(self, size): self.hook = print
    def fit(self, rows): ...
    @staticmethod
    def load(path): ...

def __getattr__(name):
    if name == "Broken":
        import asked.broken
    if name == "Extra":
        import not_installed
    raise AttributeError(name)
"""


@pytest.fixture
def ask(write, monkeypatch, tmp_path):
    write("site/asked/__init__.py", LIBRARY)
    write("site/asked/bar.py", "def bar(): ...\nhelper = 1")
    write("site/asked/late.py", "")
    write("site/asked/broken.py", "from os import gone")
    monkeypatch.syspath_prepend(tmp_path / "site")

    def answer(kind, name, word="", count=0):
        write("questions", json.dumps([["module", "asked", "", 0], [kind, f"asked.{name}", word, count]]))
        inspector.answer("questions", "answers")
        return json.loads(Path("answers").read_text().splitlines()[1])

    yield answer
    for name in [name for name in sys.modules if name.partition(".")[0] == "asked"]:
        del sys.modules[name]


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        (("name", "late"), "yes"),
        (("name", "bar.helper"), "yes"),
        (("name", "Model.gone"), "no"),
        (("name", "run.name"), "unsure"),
        (("name", "ops.mine"), "unsure"),
        (("name", "Model().hook"), "unsure"),
        (("name", "Broken"), "unsure"),
        (("module", "gone.deeper"), "no"),
        (("module", "broken"), "unsure"),
        (("keyword", "checked", "new"), "yes"),
        (("keyword", "checked", "old"), "no"),
        (("keyword", "cached", "old"), "no"),
        (("keyword", "renamed", "old"), "unsure"),
        (("keyword", "open_ended", "old"), "unsure"),
        (("keyword", "Model", "old"), "no"),
        (("keyword", "Model().fit", "rows"), "yes"),
        (("positional", "Model().fit", "", 2), "no"),
        (("positional", "Model.fit", "", 2), "yes"),
        (("positional", "Model().load", "", 1), "yes"),
        (("positional", "checked", "", 2), "unsure"),
    ],
)
def test_the_real_objects_say_no_only_where_the_job_would_fail(ask, question, answer):
    assert ask(*question)[0] == answer


def test_a_missing_name_comes_with_the_package_that_it_needs(ask):
    assert ask("keyword", "gone.deeper", "a") == ["no", "asked.gone", ""]
    assert ask("name", "Extra") == ["no", "asked.Extra", "not_installed"]

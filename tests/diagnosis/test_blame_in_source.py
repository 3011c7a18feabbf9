"""Failures whose culprit is not the innermost frame. Each runs for real, in tiny packages."""

import pytest

BASE = """
import abc

class Trainer:
    def train(self):
        self.step("batch", 8)

    def step(self, batch, size):
        pass

    def describe(self):
        return self.added_later

class Mixin:
    def tags(self):
        return super().tags()

class Reader(abc.ABC):
    @abc.abstractmethod
    def seek(self): ...

def wrap(function):
    def inner(*args, **kwargs):
        return function(*args, **kwargs)
    return inner

@wrap
def download(name):
    pass

def sizes():
    return 1, 2, 3
"""
ADDON = """
import base
from base import Mixin as Tagged, Reader

class Trainer(base.Trainer):
    def step(self, batch):
        pass

class Tuner(base.Trainer):
    def tune(self):
        return self.removed_since

class Model(Tagged):
    pass

class Child(base.Trainer):
    def save(self):
        super().save()

class FileReader(Reader):
    pass

def load():
    base.download("a", token=1)

def measure():
    width, height = base.sizes()
"""


def add(image, name, source, requires=(), version="1.0"):
    image.add(name, version, requires, files={f"{name}/__init__.py": source})


@pytest.fixture
def pair(image):
    add(image, "base", BASE, version="2.0")
    add(image, "addon", ADDON, ["base; extra == 'all'"])


@pytest.mark.usefixtures("pair")
@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("addon.Trainer().train()", "addon 1.0 defines Trainer.step(), which base 2.0 calls with other"),
        ("addon.Tuner().describe()", "a class of addon 1.0 lacks added_later, which base 2.0 expects"),
        ("model = addon.Model()\nmodel.tags()", "a class of addon 1.0 lacks tags, which base 2.0 expects"),
        ("addon.FileReader()", "a class of addon 1.0 lacks seek, which base 2.0 expects"),
        ("addon.Tuner().tune()", "addon 1.0 asks for Tuner.removed_since, which base 2.0 does not have"),
        ("addon.Child().save()", "addon 1.0 asks for super.save, which base 2.0 does not have"),
        ("addon.load()", "addon 1.0 calls download(token=...), which base 2.0 does not accept"),
        ("addon.measure()", "addon 1.0 fails in its call to base 2.0"),
    ],
)
def test_both_packages_are_named_and_the_images_own_paths_confirm_it(explained, code, words):
    [cause] = explained(f"import os, addon\n{code}")["causes"]
    assert (cause["subjects"], cause["confirmed"]) == (["addon", "base"], True)
    assert words in cause["message"]


@pytest.mark.usefixtures("pair")
def test_the_users_own_override_is_not_taken_for_a_packages(explained):
    script = "import base\nclass Trainer(base.Trainer):\n    def step(self, batch): pass\nTrainer().train()"
    [cause] = explained(script)["causes"]
    assert (cause["subjects"], cause["fix"]) == (["base"], "update your code, or try an older base")


@pytest.mark.parametrize(
    ("guard", "id", "fix"),
    [
        ('if is_base_available("2.1"):', "missing-name", "install 'base>=2.1', or an older addon"),
        ("if BASE_VERSION < (1, 5):", "missing-name", "install 'base<1.5', or a newer addon"),
        ("if typing.TYPE_CHECKING:", "fails-inside", "install another version of base or of addon"),
    ],
)
def test_an_undefined_name_is_traced_to_its_guarded_import(image, explained, guard, id, fix):
    options = (
        "import typing\nBASE_VERSION = (2, 0)\nis_base_available = lambda version: False\n"
        f"{guard}\n    from base.layout import (\n        Layout,\n    )\n"
        "class Options:\n    layout: 'Layout'\n"
    )
    parser = "import typing\nfrom addon.options import Options\ndef parse(): typing.get_type_hints(Options)\n"
    add(image, "base", "", version="2.0")
    image.add("addon", "1.0", files={"addon/__init__.py": parser, "addon/options.py": options})
    [cause] = explained("import addon; addon.parse()")["causes"]
    assert (cause["id"], cause["subjects"], cause["fix"]) == (id, ["addon", "base"], fix)


def test_a_line_that_fails_on_import_blames_what_it_uses_and_not_its_importer(image, explained):
    add(image, "base", "Thing = None")
    add(image, "addon", "from base import Thing\nclass Mine(Thing): pass")
    add(image, "app", "import addon")
    assert explained("import app")["causes"][0]["subjects"] == ["addon", "base"]


@pytest.mark.parametrize(("message", "subjects"), [("no event loop", [["app", "base"]]), ("bad id 'x'", [])])
def test_a_helpers_stray_error_blames_the_library_unless_it_quotes_input(image, explained, message, subjects):
    add(image, "helper", f"class Lost(Exception): pass\ndef find():\n    raise Lost({message!r})")
    add(image, "base", "import helper\ndef limit(): helper.find()", ["helper"])
    add(image, "app", "import base\ndef start(): base.limit()", ["base"])
    assert [cause["subjects"] for cause in explained("import app; app.start()")["causes"]] == subjects


@pytest.mark.parametrize(
    "code",
    [
        "import strangers_name",
        "raise ImportError('please run pip install strangers-name')",
        "import importlib.metadata as m; m.version('strangers-name')",
        "try:\n    import strangers_name\nexcept ImportError:\n    pass\nstrangers_name.run()",
    ],
)
def test_a_modules_name_is_never_offered_as_a_package(image, explained, code):
    add(image, "addon", code)
    [cause] = explained("import addon")["causes"]
    assert "strangers" not in cause["command"]
    assert "install strangers" not in cause["fix"]


def test_a_name_that_a_star_import_has_brought_back_is_not_confirmed_as_missing(image):
    add(image, "base", "")
    add(image, "addon", "from base import helper")
    log = image.run("import addon").err
    files = {"base/__init__.py": "from ._core import *", "base/_core.py": "def helper(): pass"}
    image.add("base", "1.0", files=files)
    [cause] = image.pinsmith("explain", "--json", input=log).json["causes"]
    assert (cause["id"], cause["confirmed"]) == ("missing-name", False)


CHECKED = """
import inspect
def checked(function):
    def wrapper(*args, **kwargs):
        inspect.signature(function).bind(*args, **kwargs)
    return wrapper
@checked
def error(y): pass
"""


@pytest.mark.parametrize(
    ("source", "code", "words"),
    [
        (CHECKED, "from base import error as e\ne(\n1, squared=False)", "calls error(squared=...)"),
        ("def __getattr__(name):\n    raise AttributeError(name)", "import base\nbase.join()", "base.join"),
        (
            "def __getattr__(name):\n    raise AttributeError(f'`b.{name}` was removed')",
            "import base as b\nb.alltrue",
            "base.alltrue",
        ),
    ],
)
def test_the_users_line_says_what_the_message_leaves_out(image, explained, source, code, words):
    add(image, "base", source)
    [cause] = explained(code)["causes"]
    assert (cause["subjects"], words in cause["message"]) == (["base"], True)


def test_each_plugin_that_fails_gets_its_cause(image):
    add(image, "base", "")
    host = "import logging\nfor name in 'abcdefg':\n try: exec(f'from base import {name}')\n"
    log = image.run(host + " except Exception: logging.exception('skipped')").err
    causes = image.pinsmith("explain", "--json", input=log).json["causes"]
    assert sorted(cause["message"].partition("base.")[2][0] for cause in causes) == list("abcdefg")


@pytest.mark.parametrize(
    ("name", "content", "fixes"),
    [
        ("model/config.json", '{\r\n "base_version": "2.5.1"}', ["install 'base>=2.5.1'"]),
        ("model/config.json", '{"base_version": "1.0.0"}', []),
        ("model/config.json", '{"base_version": null, "size": 9.5}', []),
        ("model.pkl", "\x8c\r_base_version\x8c\x051.2.2", ["install base==1.2.2"]),
    ],
)
def test_a_saved_file_says_which_release_wrote_it(image, explained, write, name, content, fixes):
    add(image, "base", "def load(path):\n    raise ValueError('unknown layout')", version="2.0")
    write(name, content)
    causes = explained(f"import base\npath = {name.partition('/')[0]!r}\nbase.load(path)")["causes"]
    assert [cause["fix"] for cause in causes] == fixes


@pytest.mark.parametrize(("name", "fixes"), [("MPLBACKEND", ["unset MPLBACKEND"]), ("SAFE_MODE", [])])
def test_only_a_harmless_variable_is_to_be_unset(image, explained, monkeypatch, name, fixes):
    monkeypatch.setenv(name, "inline")
    add(image, "base", f"import os\ndef go():\n    raise ValueError(repr(os.environ['{name}']))")
    assert [cause["fix"] for cause in explained("import base; base.go()")["causes"]] == fixes

from textwrap import dedent

import pytest

from pinsmith.index.contents import Contents
from pinsmith.source.reader import Answer, SourceReader
from pinsmith.source.tree import ModuleTree

YES, NO, UNSURE = Answer.YES, Answer.NO, Answer.UNSURE


def release(files):
    return Contents(list(files), lambda path: dedent(files[path]))


def reader(files):
    if isinstance(files, str):
        files = {"lib/__init__.py": files}
    return SourceReader(ModuleTree.of_contents(release(files)))


GETATTR = """
    OLD = {"old": 1}
    GONE = {"gone": "It was removed."}
    def __getattr__(attr):
        if attr == "lazy":
            return 1
        if attr in OLD:
            return OLD[attr]
        if attr in GONE:
            raise AttributeError(GONE[attr])
        raise AttributeError(attr)
    """
ENUMS = """
    class Mode(IntEnum):
        NEAREST = 0
    module = sys.modules[__name__]
    for enum in (Mode,):
        for item in enum:
            setattr(module, item.name, item.value)
    """
STAR = {"lib/__init__.py": "from ._core import *", "lib/_core.py": "def thing(): ...\ndef _own(): ..."}
TWO_STARS = {
    "lib/__init__.py": "from .a import *\nfrom .b import *",
    "lib/a.py": "class part: ...",
    "lib/b.py": "class part:\n  thing = 1",
}
COMPILED = {"lib/__init__.py": "from ._c import *", "lib/_c.cpython-311-x86_64-linux-gnu.so": ""}


@pytest.mark.parametrize(
    ("files", "name", "answer"),
    [
        (STAR, "lib.thing", YES),
        (STAR, "lib._own", NO),
        (STAR, "lib.other", NO),
        (STAR | {"lib/_core.py": "__all__ = ['a']\na = thing = 1"}, "lib.thing", NO),
        (STAR | {"lib/_core.py": "globals().update(table)"}, "lib.other", UNSURE),
        (STAR | {"lib/_core.py": "from os import thing\n__all__ = []\n__all__ += a"}, "lib.thing", UNSURE),
        (TWO_STARS, "lib.part.thing", YES),
        (COMPILED, "lib.thing", UNSURE),
        (COMPILED | {"lib/__init__.pyi": "class Thing: ..."}, "lib.Thing", YES),
        (COMPILED | {"lib/__init__.pyi": "class Thing: ..."}, "lib.Other", UNSURE),
        ({"lib-1.data/purelib/lib.py": "thing = 1"}, "lib.thing", YES),
        ({"lib/part/__init__.py": ""}, "lib.other", UNSURE),
        ("thing = 1", "another.thing", UNSURE),
        ("def (", "lib.def", UNSURE),
        ("# thing\nprint('thing')", "lib.thing", NO),
        ("thing = 1\ndel thing", "lib.thing", UNSURE),
        ("try:\n  from fast import thing\nexcept ImportError:\n  pass", "lib.thing", UNSURE),
        ("try:\n  from fast import thing\nexcept ImportError:\n  thing = None", "lib.thing", YES),
        ("def start():\n  global thing\n  thing = 1", "lib.thing", UNSURE),
        ("def __getattr__(name):\n  return find(name)", "lib.thing", UNSURE),
        ("register(__name__)", "lib.thing", UNSURE),
        ("log = get_logger(__name__)\nprint(globals().get('a'))", "lib.thing", NO),
        (GETATTR, "lib.lazy", UNSURE),
        (GETATTR, "lib.old", UNSURE),
        (GETATTR, "lib.gone", NO),
        (GETATTR, "lib.other", NO),
        (ENUMS, "lib.NEAREST", UNSURE),
        (ENUMS, "lib.ANTIALIAS", NO),
        ("for name in ['a', 'b']:\n  globals()[name] = 1", "lib.c", NO),
        ("for name in dir(other):\n  globals()[name] = 1", "lib.c", UNSURE),
        ("for name in ['a']:\n  globals()[name + '_r'] = 1", "lib.a_r", UNSURE),
        ("__getattr__ = _attach(__name__, {'api': ['Api']})", "lib.Api", YES),
        ("__getattr__ = _attach(__name__, {'api': ['Api']})", "lib.Folder", NO),
        ("class A:\n  def __init__(self): self.x = 1\nclass B(A): ...", "lib.B().x", YES),
        ("class A:\n  def __init__(self): ...\nclass B(A): ...", "lib.B().run", NO),
        ("class A:\n  def __getattr__(self, name): ...\nclass B(A): ...", "lib.B.run", UNSURE),
        ("from other import A\nclass B(A): ...", "lib.B.run", UNSURE),
        ("class A:\n  def f(self): self.x = 1\nclass B(A):\n  __getattr__ = find", "lib.B.x", YES),
        ("def make(): ...", "lib.make().run", UNSURE),
        (
            {"lib/__init__.py": "from .bar import bar", "lib/bar.py": "class bar:\n x = 1"},
            "lib.bar.x",
            UNSURE,
        ),
    ],
)
def test_a_name_is_missing_only_where_the_source_leaves_no_other_way(files, name, answer):
    assert reader(files).has_name(name) is answer


PASSING = """
    def checked(rules):
        def decorate(function):
            def wrapper(*args, **kwargs):
                return function(*args, **kwargs)
            return wrapper
        return decorate
    @checked({})
    def f(new): ...
    """


@pytest.mark.parametrize(
    ("source", "name", "answer"),
    [
        ("def f(old): ...", "lib.f", YES),
        ("def f(old, /): ...", "lib.f", NO),
        ("def f(**more): ...", "lib.f", UNSURE),
        ("def g(new): ...\nf = g", "lib.f", NO),
        ("@overload\ndef f(old): ...\ndef f(new): ...", "lib.f", NO),
        ("@unknown\ndef f(new): ...", "lib.f", UNSURE),
        ("@deprecate_kwarg('old', new_name='new')\ndef f(new): ...", "lib.f", YES),
        (PASSING, "lib.f", NO),
        (PASSING.replace("return function(", "kwargs.pop(rules); return function("), "lib.f", UNSURE),
        (PASSING.replace("return wrapper", "return Proxy(wrapper)"), "lib.f", UNSURE),
        ("class A:\n  def run(self, new): ...\nclass B(A):\n  def __init__(self): ...", "lib.B().run", NO),
        ("class A:\n  def run(self, old): ...\n  run.__doc__ = 'text'", "lib.A().run", YES),
        ("class A(metaclass=Meta):\n  def __init__(self, new): ...", "lib.A", UNSURE),
        ("@dataclass\nclass A:\n  old: int\n@dataclass\nclass B(A):\n  new: int", "lib.B", YES),
        ("class A:\n  def __init__(self): ...\nsetattr(A, '__init__', other)", "lib.A", UNSURE),
        ("class A:\n  def run(self): ...\nA.run = other", "lib.A.run", UNSURE),
        ("class A:\n  def run(self): ...\nfor name in names:\n  wrap(A, name)", "lib.A.run", UNSURE),
        ("", "lib.f", NO),
    ],
)
def test_a_keyword_is_refused_only_by_a_closed_signature(source, name, answer):
    assert reader(source).takes(name, "old") is answer


@pytest.mark.parametrize(
    ("init", "module", "answer"),
    [
        ("", "lib.part", YES),
        ("", "lib.gone.deeper", NO),
        ("sys.modules['lib.gone'] = part", "lib.gone", UNSURE),
        ("__path__.append(more)", "lib.gone", UNSURE),
        ("sys.modules[__name__] = _LazyModule()", "lib.gone", NO),
    ],
)
def test_a_package_may_supply_a_module_that_has_no_file(init, module, answer):
    assert reader({"lib/__init__.py": init, "lib/part.py": ""}).has_module(module) is answer


def test_a_lazy_name_from_an_absent_package_says_which_one_it_needs():
    files = {"lib/__init__.py": "def __getattr__(name):\n  import extra\n  return getattr(extra, name)"}
    tree = ModuleTree.of_releases(lambda top: [release(files)] if top == "lib" else [])
    assert SourceReader(tree).look_up("lib.Thing") == (NO, "lib.Thing", "extra")


def test_a_release_hides_the_one_that_it_replaces_and_inherits_from_the_others():
    base = {"base.py": "from _fast import Core\nclass Base(Core):\n  def __init__(self, size): ..."}
    image = ModuleTree.of_contents(release({"lib.py": "gone = 1"}), release(base))
    newer = release({"lib.py": "import base\nclass Mine(base.Base): ..."})
    source = SourceReader(ModuleTree.of_contents(newer, others=image))
    assert source.has_name("lib.gone") is NO
    assert source.takes("lib.Mine", "size") is YES
    assert source.bases("lib.Mine") == ["base.Base", "_fast.Core"]
    assert source.definitions("Mine", "lib") == ["lib.Mine"]

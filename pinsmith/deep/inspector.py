"""Runs in the image's interpreter, as a step. It asks the real objects what the project will ask of them.

It imports, takes attributes of modules and classes, and reads signatures. It calls nothing.
Standard library of Python 3.8 only.
"""

from __future__ import annotations

import importlib
import inspect
import json
import re
import sys
import traceback
import warnings
from typing import Any

YES, NO, UNSURE = "yes", "no", "unsure"


class OnlyTheJobKnows(Exception):
    """Only the job itself could tell."""


class Missing(Exception):
    """A name is not there. `error` is what the job would get."""

    def __init__(self, name: str, error: Exception, needs: str = "") -> None:
        self.name, self.error, self.needs = name, error, needs


def answer(questions_path: str, answers_path: str) -> None:
    """Write a line for each question: the answer, the missing name, and the module that this needs."""
    with open(answers_path, "w", encoding="utf-8", buffering=1) as answers:
        for question in _read(questions_path):
            try:
                row = [ask(*question), "", ""]
            except Missing as missing:
                row = [NO, missing.name, missing.needs]
            except (Exception, SystemExit):
                row = [UNSURE, "", ""]
            answers.write(json.dumps(row) + "\n")


def require(questions_path: str) -> None:
    """Raise the error that the job would get at the first use that fails."""
    for kind, name, word, count in _read(questions_path):
        try:
            is_refused = ask(kind, name, word, count) == NO
        except OnlyTheJobKnows:
            continue
        except Missing as missing:
            raise missing.error from None
        if is_refused:
            callee = name.rpartition(".")[2]
            if word:
                raise TypeError(f"{callee}() got an unexpected keyword argument {word!r}")
            raise TypeError(f"{callee}() takes fewer positional arguments but {count} were given")


def ask(kind: str, name: str, word: str, count: int) -> str:
    """Answer one question. Raise Missing for a name that is not there."""
    if kind == "module":
        _import(name)
        return YES
    try:
        owner, found = _resolve(name, name.split(".")[0])
    except (Missing, OnlyTheJobKnows):
        # In `from a.b import c`, `a.b` is a module, even if `a` has a function of that name.
        module = name.rpartition(".")[0]
        while module and module not in sys.modules:
            module = module.rpartition(".")[0]
        owner, found = _resolve(name, module or name.split(".")[0])
    if kind == "name":
        return YES
    is_method = "()" in name and not isinstance(
        inspect.getattr_static(owner, name.split(".")[-1]), staticmethod
    )
    return _takes(found, word, count, has_first=is_method and inspect.isfunction(found))


def _read(path: str) -> Any:
    warnings.simplefilter("ignore")
    with open(path, encoding="utf-8") as file:
        return json.load(file)


def _import(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        absent = error.name or ""  # a whole package that is absent is another fault
        if "." in absent and f"{module}.".startswith(f"{absent}.") and not _ran_a_module(error):
            raise Missing(absent, error) from None
        raise


def _resolve(name: str, module: str) -> tuple[Any, Any]:
    """Return what a name stands for, and what it was taken from."""
    owner, found, written = None, _import(module), module
    for part in name[len(module) :].split(".")[1:]:
        is_of_object = written.endswith("()")
        is_module = inspect.ismodule(found) and found.__name__ in sys.modules and not is_of_object
        if not (is_module or inspect.isclass(found)):
            raise OnlyTheJobKnows  # a value such as `wandb.run` or `torch.ops.mine` changes as the job runs
        if is_of_object and not _makes_plain_objects(found):
            raise OnlyTheJobKnows
        written += f".{part}"
        owner, found = found, _attribute(found, written.replace("()", ""), written)
    return owner, found


def _attribute(owner: Any, dotted: str, written: str) -> Any:
    name = dotted.rpartition(".")[2]
    written = written[: written.rindex(name) + len(name)]
    try:
        return getattr(owner, name)
    except (AttributeError, ImportError) as error:
        if _ran_a_module(error) or (error.__cause__ and isinstance(error, ImportError)):
            absent = _absent_package(error, dotted)
            if absent:
                raise Missing(written, error, absent) from None
            raise  # the library is broken, which is another fault
        if "()" in written:
            raise OnlyTheJobKnows from None  # `__init__` may set it
        if inspect.ismodule(owner) and hasattr(owner, "__path__"):
            try:
                return _import(f"{owner.__name__}.{name}")
            except Missing:
                pass
        raise Missing(written, error, _absent_package(error, dotted)) from None


def _absent_package(error: BaseException, dotted: str) -> str:
    """The other package from which a lazy module takes the name, if it is not installed."""
    cause = error.__cause__ or error
    if not isinstance(cause, ModuleNotFoundError) or _ran_a_module(cause):
        return ""
    top = (cause.name or "").partition(".")[0]
    return "" if top in sys.modules or top == dotted.partition(".")[0] else top


def _ran_a_module(error: BaseException) -> bool:
    return any(frame.f_code.co_name == "<module>" for frame, _ in traceback.walk_tb(error.__traceback__))


def _makes_plain_objects(found: Any) -> bool:
    if not inspect.isclass(found) or inspect.isfunction(type(found).__call__):
        return False
    return not inspect.isfunction(found.__new__)


def _takes(callee: Any, keyword: str, count: int, has_first: bool) -> str:
    """Go through the wrappers to the function. Each of them may take the keyword itself."""
    if inspect.isclass(callee):
        if not _makes_plain_objects(callee) or not inspect.isfunction(callee.__init__):
            raise OnlyTheJobKnows
        callee, has_first = callee.__init__, True
    elif inspect.ismethod(callee):
        callee, has_first = callee.__func__, True
    while hasattr(callee, "__wrapped__"):
        if not keyword or not _passes_on(callee, keyword):
            raise OnlyTheJobKnows
        callee = callee.__wrapped__
    if not (inspect.isfunction(callee) or inspect.isbuiltin(callee)) or hasattr(callee, "__signature__"):
        raise OnlyTheJobKnows
    try:
        signature = inspect.signature(callee)
    except ValueError:
        raise OnlyTheJobKnows from None
    try:
        signature.bind_partial(*[None] * (count + has_first), **({keyword: None} if keyword else {}))
    except TypeError:
        if inspect.isbuiltin(callee):
            raise OnlyTheJobKnows from None  # its signature is only a text, which may leave out old spellings
        return NO
    return YES if not keyword or keyword in signature.parameters else UNSURE


def _passes_on(wrapper: Any, keyword: str) -> bool:
    """Whether a wrapper hands this keyword to its function, and neither takes nor drops it."""
    if not inspect.isfunction(wrapper):
        return not inspect.isfunction(type(wrapper).__call__)  # a compiled one, such as a cache
    kwargs = inspect.getargs(wrapper.__code__).varkw
    try:
        source = inspect.getsource(wrapper.__code__)
    except OSError:
        return False
    if not kwargs or keyword in wrapper.__code__.co_varnames or source.count(f"**{kwargs}") < 2:
        return False
    return not re.search(
        rf"\bdel {kwargs}|\b{kwargs}(?:\.pop|\.clear| *=[^=])|\({kwargs}\)|, {kwargs}\)", source
    )

"""The job: what the user's code starts, imports and asks of its libraries."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from pinsmith.base.place import Place


@dataclass(frozen=True)
class Variable:
    """An environment variable that the user's code sets."""

    name: str
    value: str
    is_default: bool  # it is set only if it has no value yet


@dataclass(frozen=True)
class JobImport:
    """One import of a third-party module in the user's project."""

    module: str
    names: tuple[str, ...]  # those of `from module import a, b`
    place: Place
    is_certain: bool  # False under `try` or `if`, and in a function that is not seen to be called
    variables: tuple[Variable, ...] = ()  # those that the code has set by then, in order


class UseKind(str, Enum):
    """What a use asks for."""

    MODULE = "module"
    NAME = "name"
    KEYWORD = "keyword"
    POSITIONAL = "positional"  # so many arguments
    VALUE = "value"  # a text that chooses a feature, such as a pipeline's task
    OVERRIDE = "override"  # that the library calls a method only as a subclass of the project's defines it


class Use(NamedTuple):
    """One thing that the project asks of a library, wherever it does so."""

    kind: UseKind
    name: str  # dotted from the library's top. `trl.SFTTrainer().train` is a method of an object.
    word: str = ""  # the keyword or the value
    positional: int = 0  # the positional arguments that a call passes, or that an override takes
    parameters: tuple[str, ...] = ()  # of an override; `*` and `**` stand for any more
    replaced: tuple[str, ...] = ()  # all the methods of that override's class

    @property
    def top(self) -> str:
        """The library's top-level module."""
        return self.name.partition(".")[0]


@dataclass(frozen=True)
class Program:
    """The Python code that a command starts. One of `script`, `module` and `code` is set."""

    script: str = ""  # its path from the working folder
    module: str = ""  # of `python -m`
    code: str = ""  # of `python -c`
    folder: str = "."  # where the command runs it
    libraries: tuple[str, ...] = ()  # the modules of its launchers, such as torch for torchrun
    has_more_modules: bool = False  # the command gives it modules that the image does not show
    has_own_packages: bool = False  # uv installs packages for this run alone, and those hide the image's


@dataclass(frozen=True)
class Job:
    """What the user's code is known to do. `Case.closure` adds all that its packages need."""

    imports: tuple[JobImport, ...] = ()  # of third-party modules, in the order that they run
    packages: frozenset[str] = frozenset()  # the installed ones that it certainly uses
    possible_packages: frozenset[str] = frozenset()  # those too that it needs if a function is called
    names: frozenset[str] = frozenset()  # all that it takes from a module, on any branch: `trl.SFTTrainer`
    patched: frozenset[str] = frozenset()  # modules, and dotted names in modules, that it supplies itself
    pip_words: frozenset[str] = frozenset()  # the words of its own `pip install` commands

"""What the user's project adds to the job."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Variable:
    """An environment variable that the user's code sets."""

    name: str
    value: str
    is_default: bool  # it is set only if it has no value yet


@dataclass(frozen=True)
class SelfRepairs:
    """What the user's code does to the image as it runs, which may make an import work."""

    patched: frozenset[str] = frozenset()  # modules, and dotted names in modules, that it supplies itself
    installed: frozenset[str] = frozenset()  # the words of its own `pip install` commands


@dataclass(frozen=True)
class JobImport:
    """One import of a third-party module in the user's project."""

    module: str
    names: tuple[str, ...]  # those of `from module import a, b`
    place: str  # such as "train.py:3"
    is_certain: bool  # False under `try` or `if`, and in a function that is not seen to be called
    variables: tuple[Variable, ...] = ()  # those that the code has set by then, in order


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

"""Does this release have this module, name, argument or base class? The one reader of a library's source.

A name is dotted from its top-level module: `trl.SFTConfig`, or `trl.SFTTrainer.train`. With `()` after a
class, what follows is asked of its objects: `trl.SFTTrainer().train`.

"No" is said only where the source leaves no other way. Compiled code, a `__getattr__` that may return
anything, and a decorator that may take any keyword all give "unsure".
"""

from __future__ import annotations

import ast
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum
from fnmatch import fnmatchcase
from functools import partial
from typing import NamedTuple

from pinsmith.knowledge import libraries
from pinsmith.knowledge.modules import with_parents
from pinsmith.source.module import Binding, Definition, Imported, Module
from pinsmith.source.signatures import Signature, Signatures, Symbol, Unsure
from pinsmith.source.tree import ModuleTree

_CALLED = "()"
_UNREADABLE = (Unsure, SyntaxError, ValueError, RecursionError, MemoryError, OSError)


class Answer(Enum):
    """What can be said for certain."""

    YES = "yes"
    NO = "no"
    UNSURE = "unsure"


class Lookup(NamedTuple):
    """Whether a name is there."""

    answer: Answer
    missing: str = ""  # the shortest start of the name that is not there
    needs: str = ""  # the name would be there, were this other module installed


class _Missing(Exception):
    def __init__(self, name: str, needs: str = "") -> None:
        self.lookup = Lookup(Answer.NO, name, needs)


class _Object(NamedTuple):
    """An object of a class."""

    of: Symbol


class _Method(NamedTuple):
    """A method that is taken from an object."""

    function: Symbol


# What a name stands for. A text is the name of a module. None is something that is there, of unknown kind.
_Thing = str | Symbol | _Object | _Method | None


class SourceReader:
    """Answers for the modules of one tree. No question raises: what cannot be read is unsure."""

    def __init__(self, tree: ModuleTree) -> None:
        self.tree = tree
        self._table = libraries.load()
        self._signatures = Signatures(self._table, self._symbol_of)

    def has_module(self, module: str) -> Answer:
        """Tell whether `import module` finds something."""
        return self.look_up_module(module).answer

    def has_name(self, dotted: str) -> Answer:
        """Tell whether there is such a module, name in a module, or attribute of a class."""
        return self.look_up(dotted).answer

    def look_up_module(self, module: str) -> Lookup:
        """As `has_module`, with the part that is missing."""
        try:
            return self._look_up_module(module)
        except _UNREADABLE:
            return Lookup(Answer.UNSURE)

    def look_up(self, dotted: str) -> Lookup:
        """As `has_name`, with the part that is missing."""
        try:
            self._resolve(dotted, to_definition=False)
        except _Missing as missing:
            return missing.lookup
        except _UNREADABLE:
            return Lookup(Answer.UNSURE)
        return Lookup(Answer.YES)

    def signature(self, dotted: str) -> Signature | None:
        """Return what a call of a function, a method or a class may pass. None if that is not known."""
        try:
            thing = self._resolve(dotted)
            if isinstance(thing, _Method):
                return self._signatures.of_call(thing.function, is_bound=True)
            if isinstance(thing, Symbol):
                return self._signatures.of_call(thing)
        except (_Missing, *_UNREADABLE):
            pass
        return None

    def takes(self, dotted: str, keyword: str) -> Answer:
        """Tell whether a call accepts a keyword. A name that is missing accepts none."""
        signature = self.signature(dotted)
        if signature is None:
            return Answer.NO if self.has_name(dotted) is Answer.NO else Answer.UNSURE
        if keyword in signature.keywords:
            return Answer.YES
        return Answer.UNSURE if signature.is_open else Answer.NO

    def bases(self, dotted: str) -> list[str]:
        """Return the classes that a class inherits from, the nearest first, as far as they can be traced."""
        symbol = self._class(dotted)
        if symbol is None:
            return []
        try:
            lineage = [each for each in self._signatures.lineage(symbol) if each]
        except _UNREADABLE:
            return []
        # A base that cannot be read, such as a compiled one, is known by the name under which it is imported.
        names = [base.name for base in lineage[1:]]
        for each in lineage:
            names += [name for name in _imported_bases(each) if self._class(name) is None]
        return list(dict.fromkeys(names))

    def calls_of(self, dotted: str, method: str, replaced: Sequence[str] = ()) -> list[ast.Call] | None:
        """Return the calls that a class always makes to one of its methods. None if it cannot be read.

        Calls from the methods that a subclass has `replaced` are left out.
        """
        symbol = self._class(dotted)
        try:
            return list(self._signatures.calls_of(symbol, method, replaced)) if symbol else None
        except _UNREADABLE:
            return None

    def definitions(self, name: str, package: str) -> list[str]:
        """Return where a top-level module defines a class or function that a traceback names without it."""
        start = re.compile(rf"^(?:class|(?:async )?def) {re.escape(name)}\b", re.MULTILINE)
        try:
            modules = [module for module in self.tree.containing(name, package) if start.search(module.text)]
        except OSError:
            return []
        return [f"{module.name}.{name}" for module in modules if "dummy_" not in module.name]

    def mentions(self, word: str, package: str) -> bool:
        """Tell whether any source of a top-level module has the word."""
        try:
            return any(re.search(rf"\b{word}\b", each.text) for each in self.tree.containing(word, package))
        except OSError:
            return False

    def is_set_by(self, holder: str, name: str, library: str, others: Iterable[str] = ()) -> bool:
        """Tell whether code adds a name to a module or a class from outside.

        The library itself may call the `holder` anything. Another one is taken to call it by its name.
        """
        try:
            for top in dict.fromkeys([library, *others]):
                owner = r"\b(?!self\b)\w+" if top == library else rf"\b{holder}"
                setting = re.compile(rf"""{owner}\.{name} *=[^=]|setattr\([\w.]*{owner}, *["']{name}["']""")
                if any(setting.search(module.text) for module in self.tree.containing(name, top)):
                    return True
        except OSError:
            return True
        return False

    def home_of(self, missing: str) -> str:
        """Return the module that has a missing name instead. It is empty if none is known."""
        name = missing.rpartition(".")[2]
        library = self._table.libraries.get(missing.partition(".")[0])
        for home in library.homes if library else ():
            for candidate in (home, *self.tree.children(home)):
                if self._is_home_of(candidate, name):
                    return candidate
        return ""

    def names_in(self, module_name: str) -> list[str]:
        """Return the public names that a module is seen to bind."""
        try:
            module = self.tree.module(module_name)
            return [name for name in module.bindings if not name.startswith("_")] if module else []
        except _UNREADABLE:
            return []

    def _is_home_of(self, candidate: str, name: str) -> bool:
        """Whether users should import the name from this module. One that only uses it does not count."""
        try:
            module = self.tree.module(candidate)
            bindings = module.bindings_of(name) if module else []
        except _UNREADABLE:
            return False
        if not module or not bindings:
            return False
        return module.is_package or isinstance(bindings[-1].meaning, Definition)

    def _look_up_module(self, module: str) -> Lookup:
        if self.tree.exists(module):
            return Lookup(Answer.YES)
        top = module.partition(".")[0]
        if not self.tree.knows(top) or top in sys.stdlib_module_names:
            raise Unsure
        missing = [name for name in with_parents(module) if not self.tree.exists(name)][-1]
        for parent in with_parents(missing)[1:]:
            source = self.tree.module(parent)
            if source is None or source.may_make_modules or self._is_unlisted(missing):
                raise Unsure
            if not source.is_lazy(self._table.lazy_makers) and "modules[__name__] =" in source.text:
                raise Unsure  # it stands in for another package
        parent, _, name = missing.rpartition(".")
        source = self.tree.module(parent) if parent else None
        if source and (source.bindings_of(name) or self.tree.is_namespace(parent)):
            raise Unsure  # as with `os.path`, or with a package that is not installed
        return Lookup(Answer.NO, missing)

    def _class(self, dotted: str) -> Symbol | None:
        try:
            thing = self._resolve(dotted)
        except (_Missing, *_UNREADABLE):
            return None
        is_class = isinstance(thing, Symbol) and isinstance(thing.definition, ast.ClassDef)
        return thing if isinstance(thing, Symbol) and is_class else None

    def _resolve(self, dotted: str, to_definition: bool = True) -> _Thing:
        """Return what a name stands for, or raise _Missing or Unsure.

        1. Go down through the submodules that the name starts with. That reads no file.
        2. Take each further part from what came before it.
        3. If one is missing, see whether a package hides its submodule behind a function of that name.
        """
        module, *parts = dotted.replace(_CALLED, f".{_CALLED}").split(".")
        if self._look_up_module(module).answer is Answer.NO:
            raise _Missing(module)
        while len(parts) > int(to_definition) and self.tree.exists(f"{module}.{parts[0]}"):
            module += f".{parts.pop(0)}"
        thing: _Thing = module
        written = module
        try:
            for number, part in enumerate(parts, 1):
                written += part if part == _CALLED else f".{part}"
                thing = self._attribute(thing, part, to_definition or number < len(parts))
        except _Missing as missing:
            if any(map(self._is_hidden, with_parents(module)[:-1])):
                raise Unsure from None
            raise _Missing(written, missing.lookup.needs) from None
        return thing

    def _is_hidden(self, submodule: str) -> bool:
        parent, _, name = submodule.rpartition(".")
        package = self.tree.module(parent)
        if package is None:
            return True
        itself = (Imported(parent, name), Imported(submodule))
        if any(binding.meaning not in itself for binding in package.bindings_of(name)):
            return True
        if package.is_lazy(self._table.lazy_makers):
            return False
        return self._holder_by_stars(package, name, set())[0] is not None

    def _attribute(self, owner: _Thing, name: str, to_definition: bool) -> _Thing:
        if isinstance(owner, str) and name.isidentifier():
            return self._in_module(owner, name, to_definition)
        symbol = owner.of if isinstance(owner, _Object) else owner
        if not isinstance(symbol, Symbol) or not isinstance(symbol.definition, ast.ClassDef):
            raise Unsure
        if name == _CALLED:
            if isinstance(owner, _Object) or not self._signatures.makes_plain_objects(symbol):
                raise Unsure
            return _Object(symbol)
        member = self._signatures.member(symbol, name)
        if member is False:
            if hasattr(type, name) or name.startswith("__"):
                raise Unsure
            raise _Missing(name)
        if member is True or any(
            "property" in ast.unparse(each) for each in member.definition.decorator_list
        ):
            return None
        return _Method(member) if isinstance(owner, _Object) else member

    def _in_module(self, module_name: str, name: str, to_definition: bool) -> _Thing:
        """Look at the module's own statements, its submodules, its star imports, and then at its stub."""
        dotted = f"{module_name}.{name}"
        module = self.tree.module(module_name)
        if module and module.bindings_of(name):
            return self._meaning(module, name, to_definition)
        if self.tree.exists(dotted):
            return dotted
        if name.startswith("__"):
            raise Unsure
        is_open = module is None or self._is_unlisted(dotted) or self.tree.is_namespace(module_name)
        if module:
            holder, may_have_more = self._holder_by_stars(module, name, set())
            holder = holder or self._holder_in_subpackages(module_name, name)
            if holder and holder.is_stub:
                return self._meaning(holder, name, to_definition)
            if holder:
                return self._in_module(holder.name, name, to_definition) if to_definition else None
            self._refuse_absent_imports(module.lazy_imports, name)
            if module.is_lazy(self._table.lazy_makers) and module.quotes(name):
                return None
            is_open = is_open or may_have_more or module.may_make(name, self._table.lazy_makers)
        stub = self.tree.stub(module_name)
        if is_open and stub and stub.bindings_of(name):
            return self._meaning(stub, name, to_definition)
        # A lazy module may read its names from the stub.
        if is_open or (stub and module and module.is_lazy(self._table.lazy_makers)):
            raise Unsure
        may_make_it = module and module.is_package and module.may_make_modules
        if module and may_make_it and not module.is_lazy(self._table.lazy_makers):
            raise Unsure
        raise _Missing(name)

    def _meaning(self, module: Module, name: str, to_definition: bool) -> _Thing:
        bindings = module.bindings_of(name)
        if all(binding.is_for_types for binding in bindings):
            imported = [each.meaning.module for each in bindings if isinstance(each.meaning, Imported)]
            if not module.is_lazy(self._table.lazy_makers):
                if module.quotes(name) and module.bindings_of("__getattr__"):
                    self._refuse_absent_imports([*module.lazy_imports, *imported], name)
                if not to_definition:
                    raise Unsure
        elif not to_definition and _may_be_absent(bindings):
            raise Unsure
        if not to_definition:
            return None
        meanings = list(dict.fromkeys(binding.meaning for binding in bindings))
        meaning = meanings[0] if len(meanings) == 1 or module.is_stub else None
        if isinstance(meaning, Definition):
            return Symbol(module, meaning)
        try:
            if isinstance(meaning, Imported):
                return self._imported(module, meaning)
            return self._evaluate(module, meaning) if meaning else None
        except _Missing:
            raise Unsure from None  # the library's own fault, which its import will show

    def _imported(self, importer: Module, imported: Imported) -> _Thing:
        if not self.tree.exists(imported.module):
            return None
        if not imported.name:
            return imported.module
        submodule = f"{imported.module}.{imported.name}"
        if imported.module == importer.name:
            return submodule if self.tree.exists(submodule) else None
        return self._in_module(imported.module, imported.name, to_definition=True)

    def _evaluate(self, module: Module, node: ast.expr) -> _Thing:
        if isinstance(node, ast.Name):
            return self._in_module(module.name, node.id, to_definition=True)
        if isinstance(node, ast.Attribute):
            return self._attribute(self._evaluate(module, node.value), node.attr, to_definition=True)
        return None

    def _symbol_of(self, module: Module, node: ast.expr) -> Symbol:
        try:
            thing = self._evaluate(module, node)
        except (_Missing, SyntaxError, RecursionError):
            raise Unsure from None
        if not isinstance(thing, Symbol):
            raise Unsure
        return thing

    def _refuse_absent_imports(self, modules: Iterable[str], name: str) -> None:
        """A lazy module may hand a name on from a package that is not installed."""
        for module in modules:
            top = module.partition(".")[0]
            if top not in sys.stdlib_module_names and self.tree.knows(top) and not self.tree.exists(top):
                raise _Missing(name, needs=top)

    def _holder_by_stars(self, module: Module, name: str, seen: set[str]) -> tuple[Module | None, bool]:
        """Return the module whose name a star import brings, and whether one may bring names unseen."""
        seen.add(module.name)
        is_lazy = module.is_lazy(self._table.lazy_makers)
        stars = module.star_imports[::-1]  # the last one wins
        if is_lazy:
            stars.sort(key=partial(_likeness, name), reverse=True)
        may_have_more = False
        for star in stars:
            other = self.tree.module(star) or self.tree.stub(star)
            if other is None or star in seen:
                may_have_more |= other is None  # a compiled module may have any name
                continue
            if other.bindings_of(name) or (self.tree.exists(f"{star}.{name}") and name in other.text):
                holder: Module | None = other
                has_more = False
            else:
                holder, has_more = self._holder_by_stars(other, name, seen)
            if holder is other and not is_lazy and other.may_hide(name):
                may_have_more |= not other.hides(name)
            elif holder and not other.hides(name):
                return holder, False
            if not is_lazy and not may_have_more and not holder:
                has_more |= self.tree.exists(f"{star}.{name}")  # a submodule that something else imports
                has_more = has_more or other.may_make(name, self._table.lazy_makers)
                may_have_more = has_more and not other.hides(name)
        return None, may_have_more

    def _holder_in_subpackages(self, top: str, name: str) -> Module | None:
        """A library's own list of imports is for type checkers, and may lack some names that work."""
        library = self._table.libraries.get(top)
        for parent in library.gathers if library else ():
            for module in self.tree.containing(f'"{name}"', parent):
                if "__all__" in module.text and module.bindings_of(name) and not module.hides(name):
                    return module
        return None

    def _is_unlisted(self, dotted: str) -> bool:
        library = self._table.libraries.get(dotted.partition(".")[0])
        return library is not None and any(fnmatchcase(dotted, pattern) for pattern in library.unlisted)


def _imported_bases(symbol: Symbol) -> Iterator[str]:
    for base in getattr(symbol.definition, "bases", ()):
        head, dot, rest = ast.unparse(base).partition("[")[0].partition(".")
        for meaning, *_ in symbol.module.bindings_of(head):
            if (
                isinstance(meaning, Imported)
                and meaning.module.partition(".")[0] not in sys.stdlib_module_names
            ):
                yield ".".join(filter(None, meaning)) + dot + rest


def _may_be_absent(bindings: Sequence[Binding]) -> bool:
    """A name under `try` or under a test is there only if another branch binds it too. `del` comes last."""
    last = bindings[-1]
    if last.is_optional and last.meaning is None:
        return True
    return len(bindings) == 1 and last.is_optional


def _likeness(name: str, module: str) -> int:
    """transformers has hundreds of star imports. `LlamaConfig` is most likely in the one called `llama`."""
    stem = module.rpartition(".")[2].replace("_", "")
    if name.lower().replace("_", "").startswith(stem):
        return len(stem)
    return 0

"""Read a script, a notebook or a trainer's YAML into a Script. The code is parsed, never run.

A trainer's YAML stands for one call, so that the same checks hold for both.
"""

from __future__ import annotations

import pickle
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from pinsmith.base.errors import BadInput
from pinsmith.base.place import Place
from pinsmith.base.text import syntax_tree
from pinsmith.knowledge.libraries import Libraries
from pinsmith.knowledge.models import Trainer, load_trainers
from pinsmith.project.cache import Cache, digest, unpickled
from pinsmith.project.names import Names, installed_in, patched_in
from pinsmith.project.script import CERTAIN, UNKNOWN, Call, Import, Reach, Script, Site, Value
from pinsmith.project.walk import Cell, Walk
from pinsmith.requirements import kinds, notebook

# Code and shell commands after which an import may find modules that pinsmith cannot see.
_PATH_WORDS = ("sys.path", "sys.modules[", "sys.meta_path", "os.chdir", "addsitedir")
_PATH_COMMANDS = ("cd", "git", "wget", "curl", "unzip", "tar", "run", "writefile", "file", "conda", "cp")
_SPAWN_WORDS = ("subprocess", "os.system", "get_ipython")
_PIP_INSTALL = re.compile(r"""pip3?["',\s]+install""")
# A line that only tells the user what to install.
_ADVICE = re.compile(r"^[ \t]*(?:#|raise |(?:print|warnings\.warn|log\w*\.\w+|sys\.exit)\().*", re.MULTILINE)
_OWN_IMAGE = re.compile(r"Image\s*\.(?:debian_slim|from_registry|from_dockerfile|micromamba)\b")
_SCRIPT_NAME = re.compile(r"""(?<=[\s"'])[\w./-]{1,200}\.py(?=[\s"'])""")

_Source = tuple[str, Callable[[int], Place]]  # code, and the place of each of its lines
if TYPE_CHECKING:
    from pinsmith.requirements.yaml_file import Node

_TRUE = ("true", "yes", "on")
_FALSE = ("false", "no", "off")
_EMPTY = ("", "~", "null", "none")
_LONGEST_VALUE = 1000  # an alias can repeat a long value many times in a small file
_MOST_ITEMS = 20


def read_with(cache: Cache, text: str, path: str, table: Libraries, is_imported: bool) -> Script:
    """As `read`, but take the Script from the cache if the text is the same as last time.

    A large project has too many sites to load at every start. So the cache keeps one for each use.
    """
    key, checksum = f"{path} {is_imported}", digest(text)
    stored_checksum, data = cache.get(key) or ("", b"")
    script = unpickled(data) if stored_checksum == checksum else None
    if not isinstance(script, Script):
        script = read(text, path, table, is_imported)
        first = {(site.use, site.reach): site for site in reversed(script.sites)}
        abridged = replace(script, sites=list(reversed(first.values())), is_abridged=True)
        cache.put(key, (checksum, pickle.dumps(abridged)))
    return script


def all_sites(script: Script, table: Libraries) -> list[Site]:
    """Return every site of a script. One from the cache is read again for that."""
    if script.is_abridged:
        script.is_abridged = False
        with suppress(BadInput):
            script.sites = read(kinds.read(script.path), script.path, table, script.is_imported).sites
    return script.sites


def read(text: str, path: str, table: Libraries, is_imported: bool = False) -> Script:
    """Return what a script or a notebook imports, and what it asks of its libraries."""
    script = Script(path, is_imported=is_imported)
    sources: list[_Source] = [(text, partial(Place, path))]
    if kinds.kind_of(path) == kinds.NOTEBOOK:
        sources = _read_notebook(text, script, table)

    all_code = "\n".join(code for code, _ in sources)
    if any(word in all_code for word in _PATH_WORDS):
        script.extends_path = True
    if any(word in all_code for word in _SPAWN_WORDS):
        script.installs = bool(_PIP_INSTALL.search(_ADVICE.sub("", all_code)))
        script.copies_out |= table.results.copies_out(all_code)
        script.may_start = _SCRIPT_NAME.findall(all_code)

    script.has_own_image = "modal" in all_code and bool(_OWN_IMAGE.search(all_code))

    cells = _parse(sources, script)
    names = Names(cell.tree for cell in cells)
    script.assigned = names.assigned
    script.patched = patched_in(all_code, names)
    script.pip_words = installed_in(all_code) if script.installs else set()
    try:
        Walk(script, names, cells, table).run()
    except RecursionError:
        script.sites, script.calls = [], []
    return script


def _read_notebook(text: str, script: Script, table: Libraries) -> list[_Source]:
    """Note what its shell commands do, and return its Python cells."""
    parsed = notebook.parse(text, script.path)
    for command in parsed.commands:
        script.extends_path |= command.program in _PATH_COMMANDS
        script.copies_out |= table.results.copies_out(command.text)
    return [(cell.code, cell.place) for cell in parsed.cells]


def _parse(sources: list[_Source], script: Script) -> list[Cell]:
    cells = []
    for code, place_of in sources:
        try:
            cells.append(Cell(syntax_tree(code), place_of))
        except SyntaxError as error:
            script.syntax_errors.append((place_of(error.lineno or 1), error.msg))
        except (ValueError, RecursionError, MemoryError) as error:
            script.syntax_errors.append((place_of(1), str(error) or "it is nested too deeply"))
    return cells


def may_be_config(text: str) -> bool:
    """Tell quickly whether a YAML file may be a trainer's or conda's. Most in a folder are neither."""
    keys = "|".join(["dependencies", *(trainer.model for trainer in load_trainers())])
    return re.search(rf"""(?m)^ {{0,8}}["']?(?:{keys})["']? *:""", text) is not None


def read_config(root: Node, is_named: bool) -> Script | None:
    """Return the script that a config stands for. None if the file is no trainer's."""
    trainer = next((each for each in load_trainers() if _is_for(each, root)), None)
    if trainer is None:
        return None
    model = root.keys[trainer.model]
    keywords = {key: _config_value(node) for key, node in root.keys.items()}
    places = {key: node.place for key, node in root.keys.items()}
    call = Call(trainer.call, None, keywords, places, spreads=False, place=model.place, reach=CERTAIN)
    # A config that was only found may be for a script of the project's own, which borrows the keys.
    reach = CERTAIN if is_named else Reach(branch=True)
    statement = Import(trainer.imports, (), model.place, reach, 0, (0, 0))
    name = keywords[trainer.model]
    script = Script(model.place.file, imports=[statement], calls=[call], is_config=True)
    script.model = name if isinstance(name, str) else ""
    return script


def _is_for(trainer: Trainer, root: Node) -> bool:
    return trainer.model in root.keys and any(mark in root.keys for mark in trainer.marks)


def _config_value(node: Node) -> Value:
    if node.items:
        return frozenset(item.text for item in node.items[:_MOST_ITEMS])
    if node.keys:
        return True  # such as a DeepSpeed config that is written out
    if len(node.text) > _LONGEST_VALUE or "${" in node.text:
        return UNKNOWN
    word = node.text.lower()
    if word in _EMPTY:
        return None
    if word in (*_TRUE, *_FALSE):
        return word in _TRUE
    return node.text

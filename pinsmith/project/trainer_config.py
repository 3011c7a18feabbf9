"""Read a trainer's YAML as a script that makes one call. The same checks then hold for both."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from pinsmith.knowledge import trainers
from pinsmith.project.script import CERTAIN, UNKNOWN, Call, Import, Reach, Script, Value

if TYPE_CHECKING:
    from pinsmith.requirements.yaml_file import Node

_TRUE = ("true", "yes", "on")
_FALSE = ("false", "no", "off")
_EMPTY = ("", "~", "null", "none")
_LONGEST_VALUE = 1000  # an alias can repeat a long value many times in a small file
_MOST_ITEMS = 20


def may_be_read(text: str) -> bool:
    """Tell quickly whether a YAML file may be a trainer's or conda's. Most in a folder are neither."""
    keys = "|".join(["dependencies", *(trainer.model for trainer in trainers.load())])
    return re.search(rf"""(?m)^ {{0,8}}["']?(?:{keys})["']? *:""", text) is not None


def read(root: Node, is_named: bool) -> Script | None:
    """Return the script that a config stands for. None if the file is no trainer's."""
    trainer = next((each for each in trainers.load() if _is_for(each, root)), None)
    if trainer is None:
        return None
    model = root.keys[trainer.model]
    keywords = {key: _value(node) for key, node in root.keys.items()}
    places = {key: node.place for key, node in root.keys.items()}
    call = Call(trainer.call, None, keywords, places, spreads=False, place=model.place, reach=CERTAIN)
    # A config that was only found may be for a script of the project's own, which borrows the keys.
    reach = CERTAIN if is_named else Reach(branch=True)
    statement = Import(trainer.imports, (), model.place, reach, 0, (0, 0))
    name = keywords[trainer.model]
    script = Script(model.place.file, imports=[statement], calls=[call], is_config=True)
    script.model = name if isinstance(name, str) else ""
    return script


def _is_for(trainer: trainers.Trainer, root: Node) -> bool:
    return trainer.model in root.keys and any(mark in root.keys for mark in trainer.marks)


def _value(node: Node) -> Value:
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

"""YAML as plain nodes that know their lines.

No object is built and no alias is copied, so a file costs no more than its size. A value stays text:
Python 3.10 is not the number 3.1.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

import yaml

from pinsmith.base.errors import BadInput
from pinsmith.base.place import Place

MOST_LEVELS = 50
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)  # PyYAML has the fast one only if built with libyaml
_MERGE = "<<"
_MOST_MERGES = 20


@dataclass
class Node:
    """A text, a list or a mapping. The fields of the other two are empty."""

    place: Place
    text: str = ""
    items: list[Node] = field(default_factory=list)
    keys: dict[str, Node] = field(default_factory=dict)

    def get(self, key: str) -> Node:
        """Return the value of a key, or an empty node."""
        return self.keys.get(key) or Node(self.place)


def parse(text: str, path: str) -> Node:
    """Return the first document of a file. `<<` is followed in the top mapping."""
    try:
        root = _Builder(text, path).document()
    except (yaml.YAMLError, ValueError, OverflowError) as error:  # the last two, for a bad \U escape
        mark = getattr(error, "problem_mark", None)
        place = Place(path, mark.line + 1) if mark else path
        problem = getattr(error, "problem", None) or "it holds a character that is not allowed"
        hint = "Correct that line. Indent with spaces, not tabs."
        raise BadInput(f"{place}: this is not valid YAML: {problem}", hint) from None
    merged = root.keys.pop(_MERGE, None)
    if merged:
        for other in merged.items[:_MOST_MERGES] or [merged]:
            root.keys = other.keys | root.keys
    return root


class _Builder:
    def __init__(self, text: str, path: str) -> None:
        self._events: Iterator[yaml.Event] = yaml.parse(text, Loader=_LOADER)
        self._path = path
        self._anchors: dict[str | None, Node] = {}

    def document(self) -> Node:
        for event in self._events:
            if isinstance(event, yaml.NodeEvent):
                return self._node(event, 1)
        return Node(Place(self._path, 1))

    def _node(self, event: yaml.NodeEvent, level: int) -> Node:
        node = Node(Place(self._path, event.start_mark.line + 1 if event.start_mark else 1))
        if level > MOST_LEVELS:
            message = f"{node.place}: it is nested deeper than the limit of {MOST_LEVELS} levels"
            raise BadInput(message, "Check that it is the right file.")
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise BadInput(f"{node.place}: this alias has no anchor above it", "Write the value out.")
            return self._anchors[event.anchor]
        if isinstance(event, yaml.ScalarEvent):
            node.text = event.value.strip()
        elif isinstance(event, yaml.SequenceStartEvent):
            node.items = self._children(level)
        else:
            children = self._children(level)
            node.keys = {key.text: value for key, value in zip(children[::2], children[1::2], strict=True)}
        self._anchors[event.anchor] = node  # only now, so that no node can hold itself
        return node

    def _children(self, level: int) -> list[Node]:
        children = []
        for event in self._events:
            if not isinstance(event, yaml.NodeEvent):
                break  # the end of this list or mapping
            children.append(self._node(event, level + 1))
        return children

"""Requirements files, as pip reads them."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field

from pinsmith.errors import BadInput
from pinsmith.knowledge.goal import Demand
from pinsmith.text import MEGABYTE, read_text

_OPTION = re.compile(r"(--[\w-]+|-\w)[=\s]*(.*)")


@dataclass
class Requirements:
    demands: list[Demand] = field(default_factory=list)
    constraints: list[Demand] = field(default_factory=list)
    unnamed: list[tuple[str, str]] = field(default_factory=list)  # (URL, origin): only a build tells the name
    index_options: list[tuple[str, str]] = field(
        default_factory=list
    )  # (pip's long name without "--", value)


def read_file(
    path: str, into: Requirements, constraints: bool = False, parents: tuple[str, ...] = ()
) -> None:
    """Add what the file asks for, and what the files that it includes do."""
    if os.path.realpath(path) in parents:
        raise BadInput(f"{path} includes itself", "Remove the -r or -c line that leads back to it.")
    for number, raw in enumerate(read_text(path, MEGABYTE).splitlines(), 1):
        line = re.split(r"(?:^|\s)#", raw, maxsplit=1)[0].strip()
        if option := _OPTION.fullmatch(line):
            included = os.path.join(os.path.dirname(path), option[2])
            if option[1] in ("-r", "--requirement", "-c", "--constraint"):
                as_constraints = constraints or option[1] in ("-c", "--constraint")
                read_file(included, into, as_constraints, (*parents, os.path.realpath(path)))
        elif line and constraints:
            into.constraints.append(Demand(line, f"{path}:{number}"))
        elif line:
            add(line, f"{path}:{number}", into)


def add(text: str, origin: str, into: Requirements) -> None:
    """One requirement, as on pip's command line: a name with a range, a URL, or a path."""
    if re.match(r"[\w+]+://", text):
        into.unnamed.append((text, origin))
    else:
        into.demands.append(Demand(text, origin))

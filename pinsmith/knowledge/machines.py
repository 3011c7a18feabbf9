"""GPUs by name, hosted platforms, and the variables worth recording."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

from pinsmith.base.errors import BadInput, suggest
from pinsmith.image.snapshot import Gpu
from pinsmith.knowledge import toml


class Platform(NamedTuple):
    """A hosted platform, such as a Space or Colab."""

    name: str
    title: str
    variables: tuple[str, ...]  # it is this platform when all are set
    ephemeral: bool  # its disk is wiped
    keeps: tuple[str, ...]  # folders that always survive
    keeps_if_mounted: tuple[str, ...]
    gpu_on_demand: bool  # no GPU is visible until the program asks for one
    is_space: bool  # a README in the working folder says which app it starts
    gpu: str = ""  # the card that it then attaches
    torch: str = ""  # the releases of torch that it runs
    pythons: tuple[str, ...] = ()  # the Pythons that it supports, as "3.12"


class Machines(NamedTuple):
    """The table in profiles/tables/machines.toml."""

    gpus: dict[str, str]  # name -> compute capability
    flavours: dict[str, str]  # a hosted platform's name for a machine -> its GPU, or "none"
    platforms: tuple[Platform, ...]  # the first that matches wins
    variables: tuple[str, ...]

    def gpus_named(self, text: str) -> tuple[Gpu, ...]:
        """Read `--gpu`: a name, a hardware flavour, a compute capability, or `none`."""
        name = self.flavours.get(text.lower(), text)
        if name.lower() == "none":
            return ()
        capability = _stated_capability(name.lower())
        if capability:
            return (Gpu("the stated GPU", capability),)
        capability = self.capability_of(name)
        if capability:
            spellings = {known.lower(): known for known in self.gpus}
            return (Gpu(spellings.get(name.lower(), name), capability),)
        hint = f"{suggest(text, [*self.gpus, *self.flavours])} A compute capability such as 8.9 also works."
        raise BadInput(f"unknown GPU {text!r}", hint)

    def capability_of(self, name: str) -> str | None:
        """Return the compute capability for a name such as `Tesla T4`, `a100-80gb` or `RTX 4090`."""
        for known, capability in self.gpus.items():
            first_word = re.split(" |xx", known)[0]
            if first_word.lower() not in name.lower():  # saves the gate from compiling every pattern
                continue
            # The table's "RTX 40xx" matches "rtx-4090".
            pattern = known.replace(" ", "[ _-]?").replace("xx", r"(\d\d|xx)")
            if re.search(rf"(?<![a-z0-9]){pattern}(?![a-z0-9])", name, re.IGNORECASE):
                return capability
        return None

    def platform_of(self, env: Mapping[str, str | None]) -> Platform | None:
        """Return the hosted platform that these environment variables point to, if any."""
        for platform in self.platforms:
            if all(env.get(name) for name in platform.variables):
                return platform
        return None

    def platform(self, name: str | None) -> Platform | None:
        """Return the hosted platform with this name, if there is one."""
        for platform in self.platforms:
            if platform.name == name:
                return platform
        return None


def _stated_capability(text: str) -> str | None:
    """Read `8.9` or `sm_89`. None for any other text."""
    match = re.fullmatch(r"(\d{1,2})\.(\d)", text) or re.fullmatch(r"sm_?(\d{1,2})(\d)a?", text)
    return f"{match[1]}.{match[2]}" if match else None


@cache
def load() -> Machines:
    """Read the shipped table."""
    table = toml.table_named("machines")
    platforms = tuple(row.record(Platform, name=name) for name, row in table.table("platforms").tables())
    variables = table.texts("variables")
    for platform in platforms:
        variables += platform.variables
    return Machines(table.table("gpus").data, table.table("flavours").inverted(), platforms, variables)

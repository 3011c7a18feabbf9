"""GPUs by name, hosted platforms, and the variables worth recording."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple

from pinsmith.base.errors import BadInput, suggest
from pinsmith.image.snapshot import Gpu
from pinsmith.knowledge import toml


class Platform(NamedTuple):
    name: str
    title: str
    variables: tuple[str, ...]  # it is this platform when all are set
    ephemeral: bool  # its disk is wiped
    keeps: tuple[str, ...]  # folders that always survive
    keeps_if_mounted: tuple[str, ...]
    gpu_on_demand: bool  # no GPU is visible until the program asks for one
    gpu: str = ""  # the card that it then attaches
    torch: str = ""  # the releases of torch that it runs
    pythons: tuple[str, ...] = ()  # the Pythons that it supports, as "3.12"


class Machines(NamedTuple):
    gpus: dict[str, str]  # name -> compute capability
    flavours: dict[str, str]  # a hosted platform's name for a machine -> its GPU, or "none"
    platforms: tuple[Platform, ...]  # the first that matches wins
    variables: tuple[str, ...]

    def gpus_named(self, text: str) -> tuple[Gpu, ...]:
        """Read `--gpu`: a name, a hardware flavour, a compute capability, or `none`."""
        name = self.flavours.get(text.lower(), text)
        if name.lower() == "none":
            return ()
        if match := re.fullmatch(r"(\d{1,2})\.(\d)|sm_?(\d{1,2})(\d)a?", name.lower()):
            return (Gpu("the stated GPU", ".".join(filter(None, match.groups()))),)
        if capability := self.capability_of(name):
            return (
                Gpu(next((known for known in self.gpus if known.lower() == name.lower()), name), capability),
            )
        hint = f"{suggest(text, [*self.gpus, *self.flavours])} A compute capability such as 8.9 also works."
        raise BadInput(f"unknown GPU {text!r}", hint)

    def capability_of(self, name: str) -> str | None:
        """For a name as nvidia-smi or a person writes it: `Tesla T4`, `a100-80gb`, `RTX 4090`."""
        for known, capability in self.gpus.items():
            if re.split(" |xx", known)[0].lower() not in name.lower():  # spares compiling its pattern
                continue
            pattern = known.replace(" ", "[ _-]?").replace("xx", r"(\d\d|xx)")
            if re.search(rf"(?<![a-z0-9]){pattern}(?![a-z0-9])", name, re.IGNORECASE):
                return capability
        return None

    def platform_of(self, env: Mapping[str, str | None]) -> Platform | None:
        return next((row for row in self.platforms if all(map(env.get, row.variables))), None)

    def platform(self, name: str | None) -> Platform | None:
        return next((row for row in self.platforms if row.name == name), None)


def load() -> Machines:
    table = toml.table_named("machines")
    platforms = tuple(
        Platform(
            name,
            row.required("title"),
            row.texts("variables"),
            row.flag("ephemeral"),
            row.texts("keeps"),
            row.texts("keeps_if_mounted"),
            row.flag("gpu_on_demand"),
            row.text("gpu"),
            row.text("torch"),
            row.texts("pythons"),
        )
        for name, row in table.table("platforms").tables()
    )
    flavours = table.table("flavours")
    return Machines(
        table.table("gpus").data,
        {flavour: gpu for gpu in flavours.data for flavour in flavours.texts(gpu)},
        platforms,
        (*table.texts("variables"), *(name for row in platforms for name in row.variables)),
    )

"""Ask nvidia-smi about the GPUs. Whatever goes wrong is a fact to report."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from typing import NamedTuple

from pinsmith.base.credentials import shortened
from pinsmith.base.text import read
from pinsmith.image.snapshot import Gpu, Hardware, estimated_speed

_FIELDS = "index,name,uuid,driver_version,memory.total,compute_cap"
_ROW = re.compile(r"\d+(, [^,]*){4}")
_NUMBER = re.compile(r"\d+(\.\d+)+")
_NO_GPU = (6, 9)  # nvidia-smi's exit codes for no device, and no driver
TIMEOUT = 10
WSL_FOLDER = "/usr/lib/wsl/lib"  # it is not on PATH over ssh, or under sudo


class _Row(NamedTuple):
    """One line of nvidia-smi's answer."""

    gpu: Gpu
    uuid: str
    driver: str | None


class GpuQuery:
    """A running nvidia-smi. It starts at once, since it can take seconds on a busy host."""

    def __init__(self) -> None:
        self._program = shutil.which("nvidia-smi") or shutil.which("nvidia-smi", path=WSL_FOLDER)
        self._child = self._start(_FIELDS)

    def _start(self, fields: str) -> subprocess.Popen[str] | None:
        if self._program is None:
            return None
        try:
            return subprocess.Popen(
                [self._program, f"--query-gpu={fields}", "--format=csv,noheader,nounits"],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                errors="replace",
            )
        except OSError:
            return None

    def result(self) -> Hardware:
        """Wait for the answer, and return the GPUs that CUDA will see, in its order."""
        if self._child is None:
            return _without_nvidia_smi()
        try:
            output, _ = self._child.communicate(timeout=TIMEOUT)
        except subprocess.TimeoutExpired:
            self._child.kill()  # and no waiting: a stuck driver makes it unkillable
            return Hardware(None, _kernel_driver(), detail=f"nvidia-smi did not answer within {TIMEOUT} s")
        if "not a valid field" in output and "compute_cap" in str(self._child.args):  # an old driver
            self._child = self._start(_FIELDS.removesuffix(",compute_cap"))
            return self.result()
        rows = [_parse_row(line) for line in output.splitlines() if _ROW.match(line)]
        if not rows:
            return _after_failure(output, self._child.returncode)
        return _as_cuda_sees(rows)


def _parse_row(line: str) -> _Row:
    _, name, uuid, driver, memory, *rest = line.split(", ")
    capability = _number(rest[0]) if rest else None
    memory_mib = int(memory) if memory.strip().isdigit() else None
    return _Row(Gpu(name, capability, memory_mib), uuid, _number(driver))


def _number(cell: str) -> str | None:
    """Return a cell's value, unless it is something like `[N/A]`."""
    value = cell.strip()
    return value if _NUMBER.fullmatch(value) else None


def _after_failure(output: str, exit_code: int) -> Hardware:
    message = shortened(" ".join(output.split()), 160) or f"exit code {exit_code}"
    return Hardware(
        gpus=() if exit_code in _NO_GPU else None,
        driver=_kernel_driver(),
        detail=f"nvidia-smi: {message}",
        driver_mismatch="Driver/library version mismatch" in output,
    )


def _as_cuda_sees(rows: list[_Row]) -> Hardware:
    """Put the cards in CUDA's order, and keep those that CUDA_VISIBLE_DEVICES names."""
    if os.environ.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID":  # which is nvidia-smi's order
        rows = sorted(rows, key=lambda row: estimated_speed(row.gpu), reverse=True)
    driver = rows[0].driver
    setting = os.environ.get("CUDA_VISIBLE_DEVICES")
    if setting is not None:
        rows = _visible(rows, setting)
    if not rows:
        return Hardware((), driver, detail=f"CUDA_VISIBLE_DEVICES={setting!r} hides every GPU")
    return Hardware(tuple(row.gpu for row in rows), driver)


def _visible(rows: list[_Row], setting: str) -> list[_Row]:
    """Read the list as CUDA does: an invalid entry ends it, and a repeated one empties it."""
    chosen: list[int] = []
    for entry in map(str.strip, setting.split(",")):
        if entry.startswith("MIG-"):
            return rows[:1]  # a slice; queries describe its parent card
        matches = [number for number, row in enumerate(rows) if _names_card(entry, number, row)]
        if len(matches) != 1:
            break
        if matches[0] in chosen:
            return []
        chosen.append(matches[0])
    return [rows[number] for number in chosen]


def _names_card(entry: str, number: int, row: _Row) -> bool:
    if entry.startswith("GPU-"):
        return row.uuid.startswith(entry)
    return entry == str(number)


def _kernel_driver() -> str | None:
    text = read("/sys/module/nvidia/version") or read("/proc/driver/nvidia/version") or ""
    match = _NUMBER.search(text)
    return match[0] if match else None


def _without_nvidia_smi() -> Hardware:
    if os.path.exists("/dev/nvidiactl"):
        return Hardware(None, _kernel_driver(), detail="there is an NVIDIA device, but no nvidia-smi on PATH")
    if os.path.exists("/dev/dxg"):
        return Hardware(None, detail="there is a WSL GPU device, but no nvidia-smi")
    if os.path.exists("/dev/kfd"):
        return Hardware(None, detail="there is an AMD device, which pinsmith does not examine")
    return Hardware((), detail="there is no nvidia-smi on PATH")


def compat_driver(driver: str) -> str | None:
    """Return the version of the libcuda that the loader finds, if that is not the driver's own."""
    from pinsmith.image import live  # here, so that nvidia-smi starts before anything slow loads

    library = live.find_library("libcuda.so.1") or ""
    match = re.search(r"\d{3}(\.\d+)+", os.path.basename(library))
    if match is None or match[0] == driver:
        return None
    return match[0]

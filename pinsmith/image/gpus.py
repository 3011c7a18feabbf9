"""Ask nvidia-smi about the GPUs. Whatever goes wrong is a fact to report."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from contextlib import suppress

from pinsmith.base.credentials import shortened
from pinsmith.base.text import read
from pinsmith.image import loader
from pinsmith.image.snapshot import Gpu, Hardware, estimated_speed

_FIELDS = "index,name,uuid,driver_version,memory.total,compute_cap"
_NUMBER = re.compile(r"\d+(\.\d+)+")
_NO_GPU = (6, 9)  # nvidia-smi's exit codes for no device, and no driver
TIMEOUT = 10
WSL_FOLDER = "/usr/lib/wsl/lib"  # it is not on PATH over ssh, or under sudo


class GpuQuery:
    """A running nvidia-smi. It starts at once, since it can take seconds on a busy host."""

    def __init__(self) -> None:
        self._program = shutil.which("nvidia-smi") or shutil.which("nvidia-smi", path=WSL_FOLDER)
        self._child = self._start(_FIELDS)

    def _start(self, fields: str) -> subprocess.Popen[str] | None:
        if self._program:
            with suppress(OSError):
                return subprocess.Popen(
                    [self._program, f"--query-gpu={fields}", "--format=csv,noheader,nounits"],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    errors="replace",
                )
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
        if "not a valid field" in output and "compute_cap" in str(self._child.args):
            self._child = self._start(_FIELDS.removesuffix(",compute_cap"))
            return self.result()
        rows = [line.split(", ") for line in output.splitlines() if re.match(r"\d+(, [^,]*){4}", line)]
        if not rows:
            said = shortened(" ".join(output.split()), 160) or f"exit code {self._child.returncode}"
            gpus = () if self._child.returncode in _NO_GPU else None
            mismatch = "Driver/library version mismatch" in output
            return Hardware(gpus, _kernel_driver(), detail=f"nvidia-smi: {said}", driver_mismatch=mismatch)
        if os.environ.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID":  # which is nvidia-smi's order
            rows.sort(key=lambda row: estimated_speed(_gpu(row)), reverse=True)
        setting = os.environ.get("CUDA_VISIBLE_DEVICES")
        visible = rows if setting is None else _visible(rows, setting)
        detail = None if visible else f"CUDA_VISIBLE_DEVICES={setting!r} hides every GPU"
        return Hardware(tuple(map(_gpu, visible)), _number(rows[0][3]), detail=detail)


def _number(cell: str) -> str | None:
    """A cell's value, unless it is something like `[N/A]`."""
    return cell.strip() if _NUMBER.fullmatch(cell.strip()) else None


def _gpu(row: list[str]) -> Gpu:
    memory = row[4].strip()
    return Gpu(row[1], _number(row[5]) if len(row) > 5 else None, int(memory) if memory.isdigit() else None)


def _visible(rows: list[list[str]], setting: str) -> list[list[str]]:
    """As CUDA reads the list: an invalid entry ends it, and a repeated one empties it."""
    chosen: list[list[str]] = []
    for entry in map(str.strip, setting.split(",")):
        if entry.startswith("MIG-"):
            return rows[:1]  # a slice; queries describe its parent card
        if entry.startswith("GPU-"):
            matches = [row for row in rows if row[2].startswith(entry)]
        else:
            matches = [row for number, row in enumerate(rows) if entry == str(number)]
        if len(matches) != 1:
            break
        if matches[0] in chosen:
            return []
        chosen += matches
    return chosen


def _kernel_driver() -> str | None:
    text = read("/sys/module/nvidia/version") or read("/proc/driver/nvidia/version") or ""
    return match[0] if (match := _NUMBER.search(text)) else None


def _without_nvidia_smi() -> Hardware:
    if os.path.exists("/dev/nvidiactl"):
        return Hardware(None, _kernel_driver(), detail="there is an NVIDIA device, but no nvidia-smi on PATH")
    if os.path.exists("/dev/dxg"):
        return Hardware(None, detail="there is a WSL GPU device, but no nvidia-smi")
    if os.path.exists("/dev/kfd"):
        return Hardware(None, detail="there is an AMD device, which pinsmith does not examine")
    return Hardware((), detail="there is no nvidia-smi on PATH")


def compat_driver(driver: str) -> str | None:
    """The version of the libcuda that the loader finds, if that is not the driver's own."""
    library = loader.find("libcuda.so.1") or ""
    match = re.search(r"\d{3}(\.\d+)+", os.path.basename(library))
    if match is None or match[0] == driver:
        return None
    return match[0]

"""The Python API in a real Jupyter kernel."""

import re
import sys
from contextlib import contextmanager
from dataclasses import dataclass

from jupyter_client import KernelManager

from tests.support.recipes import SHOW, documented


@dataclass
class Cell:
    is_ok: bool
    outputs: list  # the text of each output, as the notebook shows it in the end
    updates: list  # every text that an output had on the way
    error: str


@contextmanager
def kernel(image):
    # The kernel's own packages come from the test environment, behind the image's.
    outer = next(path for path in sys.path if path.endswith("site-packages"))
    launch = f"import sys; sys.path.append({outer!r}); from ipykernel.kernelapp import main; main()"
    manager = KernelManager(ip="127.0.0.1")
    manager.kernel_spec.argv = [str(image.python), "-c", launch, "-f", "{connection_file}"]
    manager.start_kernel()
    client = manager.blocking_client()
    client.start_channels()

    def execute(code):
        messages, outputs, updates = [], {}, []
        reply = client.execute_interactive(code, timeout=120, output_hook=messages.append)["content"]
        for number, content in enumerate(message["content"] for message in messages):
            if "data" in content:
                updates.append(content["data"]["text/plain"])
                outputs[content.get("transient", {}).get("display_id", number)] = updates[-1]
            elif "text" in content:
                outputs[number] = content["text"]
        return Cell(
            reply["status"] == "ok", list(outputs.values()), updates, "".join(reply.get("traceback", ""))
        )

    try:
        client.wait_for_ready(120)
        yield execute
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def test_the_documented_cell(image, profile, home_of_pinsmith):
    image.add("app", "1")
    cell = documented("Colab and Kaggle", profile)
    with kernel(image) as execute:
        execute("import app")
        repaired, again = execute(cell), execute(cell)
    assert "Restart the kernel" in repaired.error and "Restart the kernel" in again.error
    assert repaired.error.startswith("PinsmithError: app changed on disk") and "_api" not in repaired.error
    (output,) = repaired.outputs
    assert "app" in output and "no problems" in output and "..." not in output
    with kernel(image) as execute:
        gate, shown = execute(cell), execute(SHOW)
    assert gate.is_ok and len(gate.outputs) == 1 and len(gate.outputs[0].splitlines()) == 1
    assert "".join(shown.outputs) == "2 0 None\n"


def test_progress_is_one_line_that_changes_and_goes_away(image, index, home_of_pinsmith):
    index.add("slow", "1", files={"slow.py": "import time; time.sleep(1.2)"})
    with kernel(image) as execute:
        cell = execute("import pinsmith; pinsmith.require(requirements=['slow'], install=True)")
    assert cell.is_ok and len(cell.outputs) == 1 and "verifying" not in cell.outputs[0]
    assert {text.count("verifying") for text in cell.updates} == {0, 1}


def test_one_call_explains_a_failed_cell_and_its_offer_repairs_it(image, index, home_of_pinsmith):
    image.add("asker", "1", ["base"], files={"asker.py": "from base import gone"})
    image.add("base", "2", files={"base.py": ""})
    index.add("asker", "1", ["base"], date="2025-02-01", files={"asker.py": "from base import gone"})
    index.add("base", "1", date="2025-01-01", files={"base.py": "gone = 1"})
    index.add("base", "2", date="2025-03-01", files={"base.py": ""})
    with kernel(image) as execute:
        assert "no error to explain" in execute("import pinsmith; pinsmith.explain()").error
        assert not execute("import asker").is_ok
        (explanation,) = execute("pinsmith.explain()").outputs
        offer = re.search(r"run: (pinsmith\.require\(.*)", explanation)[1]
        assert "Restart the kernel" in execute(offer).error  # the failed import has loaded base
    assert image.run("import asker").code == 0

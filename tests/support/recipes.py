"""The recipes of docs/startup.md, as tests run them."""

import re
from pathlib import Path

SHOW = "import app, os; print(app.__version__, os.environ['SWITCH'], os.environ.get('GONE'))"
DOC = Path(__file__).parents[2] / "docs" / "startup.md"


def documented(heading, profile, language=r"\w+"):
    """The first code block under a heading of the manual, less the line that installs pinsmith itself."""
    block = re.search(rf"## {heading}\n.*?```{language}\n(.*?)```", DOC.read_text(), re.DOTALL)[1]
    lines = [line for line in block.splitlines() if "pip install" not in line]
    return "\n".join(lines).replace("unsloth-l4", str(profile)).replace('"auto"', repr(str(profile)))

import sys
import tempfile
from pathlib import Path

from tools.bench import gate, images, repair

PARTS = {"gate": gate.run, "repair": repair.run}

if unknown := set(sys.argv[1:]) - PARTS.keys():
    sys.exit(f"unknown benchmark {unknown.pop()}; choose from: {', '.join(PARTS)}")
with tempfile.TemporaryDirectory(prefix="pinsmith-bench-") as scratch:
    pinsmith = images.released_pinsmith(Path(scratch, "tool"))
    for name in sys.argv[1:] or PARTS:
        PARTS[name](pinsmith, Path(scratch))

import sys
import tempfile
from pathlib import Path

from tools.bench import cold_start, gate, images, repair

PARTS = {
    "gate": gate.run,
    "run": cold_start.run_when_healthy,
    "observer": cold_start.run_observed,
    "start": cold_start.run,
    "download": cold_start.run_without_cache,
    "plan": repair.run_plans,
    "repair": repair.run_installs,
}

if unknown := set(sys.argv[1:]) - PARTS.keys():
    sys.exit(f"unknown benchmark {unknown.pop()}; choose from: {', '.join(PARTS)}")
with tempfile.TemporaryDirectory(prefix="pinsmith-bench-") as scratch:
    pinsmith = images.released_pinsmith(Path(scratch, "tool"))
    for name in sys.argv[1:] or PARTS:
        PARTS[name](pinsmith, Path(scratch))

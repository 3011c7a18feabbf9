import sys
import tempfile
from pathlib import Path

from tools.bench import cold_start, gate, images, jobs, repair

PARTS = {
    "gate": gate.run,
    "run": cold_start.run_when_healthy,
    "observer": cold_start.run_observed,
    "start": cold_start.run,
    "download": cold_start.run_without_cache,
    "plan": repair.run_plans,
    "repair": repair.run_installs,
}

# An argument that is a path names jobs for `jobs.run`: a JSON file, or a folder of them.
paths = [Path(word).resolve() for word in sys.argv[1:] if word not in PARTS and Path(word).exists()]
job_files = [file for path in paths for file in (sorted(path.glob("*.json")) if path.is_dir() else [path])]
names = [word for word in sys.argv[1:] if word in PARTS or not Path(word).exists()]

if unknown := set(names) - PARTS.keys():
    sys.exit(f"unknown benchmark {unknown.pop()}; choose from: {', '.join(PARTS)}, or a folder of jobs")
with tempfile.TemporaryDirectory(prefix="pinsmith-bench-") as scratch:
    pinsmith = images.released_pinsmith(Path(scratch, "tool"))
    for name in names if sys.argv[1:] else PARTS:
        PARTS[name](pinsmith, Path(scratch))
    if job_files:
        jobs.run(pinsmith, Path(scratch), job_files)

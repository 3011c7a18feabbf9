"""The flag that `fix`, `install` and `run` share for keeping a repair."""

from pinsmith.cli.syntax import Flag

SAVE = Flag("--save", "write the repair into requirements.txt, or a uv project", section="applying")

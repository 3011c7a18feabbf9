"""Python imports this at its start, in each process of a job. It then runs the image's own."""

import os
import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec

if os.environ.get("_PINSMITH_INSTALLS"):
    try:  # noqa: SIM105
        __import__("_pinsmith_installs").start()
    except Exception:
        pass  # a fault here must not stop the job

_spec = PathFinder.find_spec(__name__, [folder for folder in sys.path if folder != os.path.dirname(__file__)])
if _spec and _spec.loader:
    sys.modules[__name__] = module_from_spec(_spec)
    _spec.loader.exec_module(sys.modules[__name__])

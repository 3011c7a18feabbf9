"""Load pinsmith's hooks into one interpreter of a job, and then the image's own `sitecustomize`.

This folder is on the job's PYTHONPATH. So any Python may read this file, even Python 2.
"""

import os
import sys

_BOOT = os.path.dirname(os.path.abspath(__file__))
_PACKAGE = "_pinsmith_inside"  # pinsmith itself need not be in the image


def _observe():  # type: () -> None
    package = type(sys)(_PACKAGE)
    package.__path__ = [os.path.join(os.path.dirname(_BOOT), "inside")]
    sys.modules[_PACKAGE] = package
    try:
        __import__(_PACKAGE + ".process", fromlist=["start"]).start()
    finally:
        # Python empties the modules that are listed here as it shuts down. The observer works until the end.
        for name in list(sys.modules):
            if name.startswith(_PACKAGE):
                del sys.modules[name]


def _bind_installs():  # type: () -> None
    sys.path.append(_BOOT)
    try:
        __import__("_pinsmith_installs").start()
    finally:
        sys.path.pop()


def _load_ours():  # type: () -> None
    if hasattr(sys, _PACKAGE) or not hasattr(sys, "addaudithook"):
        return
    setattr(sys, _PACKAGE, True)
    for variable, load in (("PINSMITH_OBSERVER", _observe), ("_PINSMITH_INSTALLS", _bind_installs)):
        try:
            if os.environ.get(variable):
                load()
        except Exception:
            pass  # a fault here must not stop the job


def _load_the_images_own():  # type: () -> None
    sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != _BOOT]
    ours = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        sys.modules["sitecustomize"] = ours  # the import that is running this file looks for it there
        if "sitecustomize" not in str(error):
            raise


_load_ours()
if __name__ == "sitecustomize":  # a .pth file runs this too
    _load_the_images_own()

"""The Python API, which runs the command line in a child process. Standard library only.

In the caller's process, pinsmith would import packaging and requests. An install may then replace them,
and the caller would be left with stale modules.
"""

from pinsmith._api.child import call
from pinsmith._api.gate import require
from pinsmith._api.notebook import explain

__all__ = ["call", "explain", "require"]

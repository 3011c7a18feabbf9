"""How a tool's `main` ends."""

import sys
from collections.abc import Callable
from typing import NoReturn

from pinsmith.base.errors import PinsmithError


def run(main: Callable[[], int]) -> NoReturn:
    try:
        sys.exit(main())
    except PinsmithError as error:
        print(error, file=sys.stderr)
        sys.exit(error.exit_code)

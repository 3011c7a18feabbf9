from textwrap import dedent

import pytest

from tests.project.stack import Checked, add_stack


@pytest.fixture
def stack(image):
    return add_stack(image)


@pytest.fixture
def check(image, write):
    """Call it with a script, or with {file: text}. They are written to the folder `p`, which is checked."""

    def run(files, on=None, **options):
        for name, text in (files if isinstance(files, dict) else {"t.py": files}).items():
            write(f"p/{name}", dedent(text).lstrip("\n"))
        return Checked(on or image, "p", **options)

    return run

import os

import pytest

from pinsmith.base import confinement, credentials
from pinsmith.base.errors import BadInput
from pinsmith.base.text import read_text


@pytest.mark.parametrize("path", ["secret", "project/../secret", "project/link", "project/.git/config"])
def test_a_file_outside_the_project_is_not_read(write, path):
    write("project/.git/config", "token")
    os.symlink(write("secret", "token"), "project/link")
    with confinement.confined_to(["project"]), pytest.raises(BadInput, match="not a file of the project"):
        read_text(path)
    assert read_text(path) == "token"


def test_a_file_of_the_project_is_read_and_no_variable_is_filled_in(write, monkeypatch):
    monkeypatch.setenv("VERSION", "1")
    write("project/a.txt", "a==${VERSION}")
    with confinement.confined_to(["project"]):
        assert credentials.expand(read_text("project/a.txt")) == "a==${VERSION}"
    assert credentials.expand("a==${VERSION}") == "a==1"

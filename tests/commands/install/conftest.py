import pytest


@pytest.fixture
def profile(write, index):
    index.add("app", "2")
    text = (
        'format = 1\nimports = ["app"]\n[packages.app]\nversions = ">=2"\n[env]\nSWITCH = "0"\nGONE = false\n'
    )
    return write("stack.toml", text)

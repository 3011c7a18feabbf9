import sys

import pytest

from pinsmith.knowledge import modules


@pytest.mark.parametrize(
    ("module", "distribution"),
    [
        ("PIL.Image", "pillow"),
        ("huggingface_hub", "huggingface-hub"),
        ("tensorboardX", "tensorboardx"),
        ("google.protobuf.internal", "protobuf"),
        ("google", None),
        ("my_helpers", None),
        ("", None),
    ],
)
def test_a_module_is_traced_to_its_distribution_only_if_well_known(module, distribution):
    assert modules.load().distribution_of(module) == distribution


def test_the_standard_library_has_no_distribution():
    assert not modules.load().well_known.keys() & sys.stdlib_module_names


def test_a_module_that_left_python_names_the_release_and_its_replacement():
    assert modules.load().retired("distutils.version") == modules.Retired("3.12", "setuptools")
    assert modules.load().retired("imp") == modules.Retired("3.12", None)
    assert modules.load().retired("json") is None

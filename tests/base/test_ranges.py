import pytest
from packaging.specifiers import SpecifierSet

from pinsmith.base.versions import overlap


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (">1!1.0", "<1!1.1", True),  # only versions between the two bounds
        (">1!1.0", "!=1!2.0", True),
        (">2024.1", "<1!0.1", True),  # any version with an epoch is newer than all without
        (">=1!1.0", ">=5", True),
        ("~=1!2.1", "==1!2.*", True),
        (">=1!1.0", "<2024.1", False),
        ("==1!2.0", "==2.0", False),
        ("==1!2.*", "==2.*", False),
        (">=2!0", "<1!9", False),
    ],
)
def test_overlap_orders_versions_by_their_epoch_first(first, second, expected):
    assert overlap(SpecifierSet(first), SpecifierSet(second)) is expected
    assert overlap(SpecifierSet(second), SpecifierSet(first)) is expected

import pytest

from tests.support import kills

pytestmark = pytest.mark.stack


@pytest.mark.parametrize("way", kills.WAYS)
def test_thirteen_seeded_moments_for_each_of_four_signals(image, index, way):
    old, new = kills.prepare(image, index)
    left = [kills.stop_once(image, old, new, way, seed) for seed in range(13)]
    print(way, {state: left.count(state) for state in set(left)})
    assert ("mixture" if way.startswith("kill") else "old") in left

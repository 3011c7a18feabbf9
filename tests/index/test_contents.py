import random

import pytest

from pinsmith.index import contents
from pinsmith.index.pins import File
from pinsmith.index.web import Web


@pytest.mark.parametrize("size_is_listed", [True, False])
def test_a_wheel_that_is_read_in_any_order_costs_a_few_requests(size_is_listed, index):
    chance = random.Random(1)
    files = {f"lib/part_{number}.py": chance.randbytes(20_000).hex() for number in range(200)}
    path = index.add("lib", "1", files=files)
    url = f"{index.url.removesuffix('/simple')}/files/lib/{path.name}"
    wheel = contents.of_wheel(File(url, None, path.stat().st_size if size_is_listed else None), Web({}))
    assert len(index.requests) == (1 if size_is_listed else 2)

    assert {name: wheel.read(name) for name in chance.sample(sorted(files), len(files))} == files
    assert len(index.requests) == 6

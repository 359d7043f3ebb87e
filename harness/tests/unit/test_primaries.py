import random
from collections import Counter

import pytest

from blkkin.bench.primaries import reorderings


@pytest.mark.parametrize("seed", range(50))
def test_primaries_end_up_even_on_the_same_osds_and_then_stay(seed):
    rng = random.Random(seed)
    before = {f"1.{number:x}": rng.sample([3, 4, 5], 3) for number in range(32)}
    after = before | dict(reorderings(before))
    assert sorted(Counter(osds[0] for osds in after.values()).values()) == [10, 11, 11]
    assert all(sorted(osds) == [3, 4, 5] for osds in after.values())
    assert not dict(reorderings(after))

"""Find the release that passes a look, and is nearest to the installed one.

A name may exist only for a while, so both ends of a range can lack it.

1. Take samples: the far end, the release halfway to it, the one halfway to that, and so on.
2. Go through them from the nearest, until one passes.
3. Halve the gap between that one and the sample before it, until they are neighbours.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from datetime import timedelta

from packaging.version import Version

from pinsmith.repair.looks.look import Look
from pinsmith.repair.releases import Releases

FURTHEST_BACK = timedelta(days=3 * 365)
_MOST_SAMPLES = 12
_MOST_WHOLE_SAMPLES = 3  # for a look that reads whole wheels


def passes(look: Look, version: Version, releases: Releases) -> bool | None:
    """Return whether a release passes the look, or None if its wheel cannot be read."""
    contents = releases.contents(look.package, version)
    if contents is None or (look.reads_all and contents.is_large):
        return None
    try:
        return look.test(contents)
    except (OSError, RecursionError):
        return None


def all_fail(looks: Sequence[Look], version: Version, releases: Releases) -> bool:
    """Return whether there are looks, and the release is seen to fail each one."""
    return bool(looks) and all(passes(look, version, releases) is False for look in looks)


def far_end(name: str, installed: Version, goes_up: bool, releases: Releases) -> Version | None:
    """Return the newest release, or one that is some years older than the installed one."""
    if goes_up:
        return releases.newest(name, f">{installed}")
    date = releases.date(name, installed)
    old = releases.newest(name, f"<{installed}", before=date - FURTHEST_BACK) if date else None
    # Releases of that time may have no wheel for this Python. Then take the oldest that has one.
    return old or releases.oldest(name, f"<{installed}")


def nearest(
    looks: Sequence[Look],
    installed: Version,
    goes_up: bool,
    releases: Releases,
    on_step: Callable[[], None] = lambda: None,
) -> Version | None:
    """Follow the steps at the top of this file. The looks are of one package; the cheap ones go first."""
    if not looks:
        return None
    name = looks[0].package
    far = far_end(name, installed, goes_up, releases)
    if far is None:
        return None
    samples = _samples(name, installed, far, releases)

    def search(group: Sequence[Look], candidates: Sequence[Version]) -> Version | None:
        def fits(version: Version) -> bool:
            on_step()
            return any(passes(look, version, releases) for look in group)

        near = installed
        for sample in candidates:
            if fits(sample):
                return _narrow(name, near, sample, fits, releases)
            near = sample
        return None

    cheap = [look for look in looks if not look.reads_all]
    whole = [look for look in looks if look.reads_all]
    return search(cheap, samples) or search(whole, samples[-_MOST_WHOLE_SAMPLES:])


def _samples(name: str, installed: Version, far: Version, releases: Releases) -> list[Version]:
    """Step 1. The nearest comes first."""
    samples = [far]
    while len(samples) < _MOST_SAMPLES:
        middle = releases.between(name, installed, samples[0])
        if middle is None:
            break
        samples.insert(0, middle)
    return samples


def _narrow(
    name: str, near: Version, far: Version, fits: Callable[[Version], bool], releases: Releases
) -> Version:
    """Step 3."""
    while True:
        middle = releases.between(name, near, far)
        if middle is None:
            return far
        if fits(middle):
            far = middle
        else:
            near = middle

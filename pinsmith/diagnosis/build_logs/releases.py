"""Explain a requirement for which the installer found no release.

1. Read what is known of the package's releases: pip lists them, and uv gives a reason.
2. If the line is a usual mistake, such as a module's name or a package of another system, say so.
3. Otherwise say whether the Python, the version or the name is at fault.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace

from packaging.version import Version

from pinsmith.base import versions
from pinsmith.base.text import listed
from pinsmith.checks.finding import ERROR, Finding
from pinsmith.diagnosis.build_logs.conflicts import UV_REQUIREMENT, Demand, Refusal, demand
from pinsmith.diagnosis.build_logs.log import NAME, BuildLog, Stop

_NO_RELEASE, _NO_WHEEL, _WRONG_NAME = "no-such-release", "no-wheel", "wrong-package-name"
_REQUIRES_PYTHON = "requires-python"
_MOST_MISSES = 5
_PYTHONS = r"[<>=!~][<>=!~\d.*, ]{0,100}[\d*]"

_PIP_NO_MATCH = re.compile(
    r"(?:Could not find a version that satisfies the requirement|No matching distribution found for) "
    r"(?P<wanted>[^(]{1,500})(?:\(from (?!versions:)(?P<by>.{1,500}?)\) ?)?"
    r"(?:\(from versions: (?P<all>[^)]*)\)?)?$"
)
_PIP_IGNORED = re.compile(rf"(?<!\S)(\d\S{{0,40}}) Requires-Python ({_PYTHONS})")
_PIP_OTHER_PYTHON = re.compile(
    rf"Package '(?P<name>{NAME})' requires a different Python: \S{{1,20}} not in '(?P<pythons>{_PYTHONS})'"
)
_UV_PYTHON = re.compile(
    rf"(?P<wanted>{UV_REQUIREMENT}) (?:depends? on|requires?) Python ?(?P<pythons>{_PYTHONS})"
)
_UV_NO_WHEEL = re.compile(rf"(?P<wanted>{UV_REQUIREMENT}) ha(?:s|ve) no (?:usable )?wheels")
_UV_UNKNOWN = re.compile(rf"(?P<wanted>{UV_REQUIREMENT}) was not found in the")
_UV_NO_VERSION = re.compile(rf"there (?:is|are) no versions? of (?P<wanted>{UV_REQUIREMENT})")
_UV_ONLY = re.compile(
    rf"only (?:the following versions of )?(?P<wanted>{UV_REQUIREMENT}) (?:is|are) available"
)
_UV_HINT = re.compile(r"hint: (.{1,400}?)(?= hint: |$)")


@dataclass(frozen=True)
class Miss:
    """A requirement that no release meets, with what the log says of the releases."""

    wanted: Demand
    offered: tuple[Version, ...] = ()  # the final releases that could be installed, oldest first
    pythons: str = ""  # the range that the wanted release needs
    lacks_wheel: bool = False  # the release exists, but not for this Python or system
    is_unknown: bool = False  # no release at all could be installed
    hint: str = ""  # the installer's own


def of_pip(log: BuildLog) -> Iterator[Stop]:
    """Yield a stop for each requirement that pip could not find."""
    seen = set()
    for number, match in list(log.find(_PIP_NO_MATCH))[-2 * _MOST_MISSES :]:
        needer = (match["by"] or "").partition("->")[0]
        wanted = demand(match["wanted"], "" if needer.startswith("-r ") else needer)
        if wanted and wanted.name not in seen:  # pip says it twice, the second time with less
            seen.add(wanted.name)
            above = "\n".join(log.lines[max(number - 2, 0) : number])
            yield Stop(_finding(_pip_miss(wanted, match["all"], above), log), number)

    for number, match in list(log.find(_PIP_OTHER_PYTHON))[-1:]:
        wanted = demand(match["name"])
        if wanted:
            yield Stop(
                log.at_line_of(wanted.name, _finding(Miss(wanted, pythons=match["pythons"]), log)), number
            )


def of_uv(refusal: Refusal, log: BuildLog, has_conflict: bool) -> Stop | None:
    """Return the stop for a release that uv could not use, or None if its refusal names none.

    uv lists the releases that exist in many a conflict too. With `has_conflict`, that is no finding.
    """
    patterns = [_UV_PYTHON, _UV_NO_WHEEL, _UV_UNKNOWN]
    if not has_conflict:
        patterns += [_UV_NO_VERSION, _UV_ONLY]
    for pattern in patterns:
        match = pattern.search(refusal.prose)
        named = demand(match["wanted"]) if match else None
        if match and named:
            miss = _uv_miss(named, match, refusal)
            return Stop(_finding(miss, log), refusal.number)
    return None


def _pip_miss(wanted: Demand, listing: str | None, above: str) -> Miss:
    parsed = [versions.version(text.strip()) for text in (listing or "").split(",")]
    offered = tuple(sorted(version for version in parsed if version and not version.is_prerelease))
    miss = Miss(wanted, offered, is_unknown=listing is not None and not any(parsed))
    # pip puts the ignored releases of all packages in one list, with no names.
    if not wanted.wanted or not (offered or versions.has_cap(wanted.wanted)):
        return miss
    for version, pythons in _PIP_IGNORED.findall(above):
        if versions.within(version, wanted.wanted):
            return replace(miss, pythons=pythons)
    return miss


def _uv_miss(named: Demand, match: re.Match[str], refusal: Refusal) -> Miss:
    """`named` is the package as the matched words give it. The demand on it says what was asked for."""
    demands = [each for each in refusal.demands if each.name == named.name and each.by != each.name]
    hints = _UV_HINT.findall(refusal.prose)
    if match.re is _UV_ONLY and named.wanted:
        hints.insert(0, f"The index offers only {named}")
    return Miss(
        demands[-1] if demands else named,
        pythons=match.groupdict().get("pythons", ""),
        lacks_wheel=match.re is _UV_NO_WHEEL,
        is_unknown=match.re is _UV_UNKNOWN,
        hint=" ".join(f"{hint.rstrip('.')}." for hint in hints[:2]),
    )


def _finding(miss: Miss, log: BuildLog) -> Finding:
    wanted = miss.wanted
    finding = _usual_mistake(miss, log) or _by_releases(miss, log)
    why = f"{finding.why} {miss.hint}".strip()
    if not wanted.by:
        return replace(finding, why=why + _from_sdk_version(wanted, log))
    fix = f"take another release of {wanted.by}; or {finding.fix}"
    if finding.id in (_REQUIRES_PYTHON, _NO_WHEEL):
        fix = f"take another release of {wanted.by}, or {log.use_python(_python_for(miss))}"
    why = f"{wanted.title} needs it. {why}".strip()
    return log.at_line_of(wanted.by, replace(finding, subjects=(wanted.name, wanted.by), why=why, fix=fix))


def _from_sdk_version(wanted: Demand, log: BuildLog) -> str:
    if log.is_space and wanted.name in log.table.space_sdks:
        return f" This Space takes its {wanted.name} from sdk_version in README.md."
    return ""


def _usual_mistake(miss: Miss, log: BuildLog) -> Finding | None:
    wanted, name = miss.wanted, miss.wanted.name
    module = name.replace("-", "_")
    well_known = {key.lower(): value for key, value in log.knowledge.modules.well_known.items()}
    if name in log.table.only_on and not miss.offered:
        fix = f"remove that line, or write it as: {wanted}; {log.table.only_on[name]}"
        return Finding(_NO_WHEEL, ERROR, (name,), f"{name} exists only for another system", fix=fix)
    if module in sys.stdlib_module_names and not miss.offered:
        return Finding(
            _WRONG_NAME, ERROR, (name,), f"{module} is part of Python itself", fix="remove that line"
        )
    if miss.is_unknown and well_known.get(module, name) != name:
        fix = f"write {well_known[module]} in its place"
        return Finding(
            _WRONG_NAME, ERROR, (name,), f"{name} is the name of a module, not of a package", fix=fix
        )
    return _with_build_label(wanted, log)


def _with_build_label(wanted: Demand, log: BuildLog) -> Finding | None:
    """The default index takes no version with a label, such as 2.4.0+cu121."""
    pins = [clause.version for clause in wanted.wanted if "+" in clause.version]
    if not pins:
        return None
    public, label = versions.split_label(pins[0])
    torch = log.knowledge.torch
    other_way = "name the index or the URL that has this build"
    if wanted.name in torch.family or wanted.name in torch.companions:
        other_way = f"add the line: --extra-index-url {torch.index.format(build=label)}"
    what = f"no index of this install has {wanted}"
    fix = f"write {wanted.name}=={public}, or {other_way}"
    return Finding(
        _NO_RELEASE, ERROR, (wanted.name,), what, f"PyPI has no builds with a label such as +{label}.", fix
    )


def _by_releases(miss: Miss, log: BuildLog) -> Finding:
    wanted, name = miss.wanted, miss.wanted.name
    other_python = log.use_python(_python_for(miss))
    nearest = listed(f"{name}=={version}" for version in _nearest(miss)).replace(" and ", " or ")
    other_release = f"write {nearest}" if nearest else f"take another release of {name}"
    if miss.pythons:
        what = f"{wanted} needs Python {miss.pythons}, so {log.python} cannot install it"
        return Finding(
            _REQUIRES_PYTHON, ERROR, (name, "python"), what, fix=f"{other_python}, or {other_release}"
        )
    if miss.lacks_wheel or _is_older_than_all(miss):
        what = f"{wanted} has no wheel for {log.python} on this system"
        return Finding(_NO_WHEEL, ERROR, (name, "python"), what, fix=f"{other_release}, or {other_python}")
    if miss.is_unknown:
        why = f"The name is wrong, the package is on another index, or it has no wheel for {log.python}."
        fix = f"correct or remove that line, name its index, or {other_python}"
        return Finding(_NO_RELEASE, ERROR, (name,), f"the index offers no release of {name}", why, fix)
    why = f"It may not exist, be yanked, or not be made for {log.python}."
    return Finding(
        _NO_RELEASE, ERROR, (name,), f"the index offers no release that meets {wanted}", why, other_release
    )


def _python_for(miss: Miss) -> str:
    if miss.pythons:
        return f"Python {miss.pythons}"
    return "an older Python" if _is_older_than_all(miss) else "a Python that it has wheels for"


def _bound(wanted: Demand) -> Version | None:
    bounds = [versions.version(clause.version.removesuffix(".*")) for clause in wanted.wanted]
    return min(filter(None, bounds), default=None)


def _is_older_than_all(miss: Miss) -> bool:
    """A package with only wheels starts, for each Python, at the first release after that Python came out."""
    bound = _bound(miss.wanted)
    return bool(bound and miss.offered and bound <= miss.offered[0])


def _nearest(miss: Miss) -> list[Version]:
    """Return the offered release on each side of the wanted one."""
    bound = _bound(miss.wanted)
    if bound is None:
        return []
    below = [version for version in miss.offered if version < bound]
    above = [version for version in miss.offered if version >= bound]
    return below[-1:] + above[:1]

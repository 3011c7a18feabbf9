"""Run uv on the user's indexes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from pinsmith.base.errors import OperationFailed
from pinsmith.base.text import listed
from pinsmith.index.indexes import Indexes
from pinsmith.index.model import Index
from pinsmith.index.uv import IndexFailed, Unsatisfiable, Uv, UvWarnings


@dataclass(frozen=True)
class IndexedUv(Uv):
    """A uv that gets the user's indexes."""

    indexes: Indexes = field(kw_only=True)
    only: Index | None = None  # ask this index and no other; the caller judges its failures
    fallback: str | None = None  # a page of links to the same files, for when an index fails an install
    more_settings: str = ""  # lines for uv's settings file
    keeps_answers: bool = False  # set by `remembering`

    def pip(self, command: str, arguments: Sequence[str], index: str | None = None) -> UvWarnings:
        """Run `uv pip`. With an `index`, that one is asked first, and alone for any package that it has."""
        if command == "install":
            return self._install(arguments, index)
        return self._on_indexes(command, arguments, index)

    def without_indexes(self, *flags: str) -> Uv:
        """Return a uv that has only these flags, and asks no index."""
        return Uv(self.env, (*flags, "--no-index"), self.tell, self.program)

    def remembering(self) -> IndexedUv:
        """Return a uv that fetches each page only once, if the indexes would make it fetch them each time.

        It gets a cache of its own. The pages in it are dropped first, so that no command sees an old one.
        """
        if self.only or not self.indexes.is_slow_to_ask_again:
            return self
        return replace(self, env={**self.env, "UV_CACHE_DIR": self.indexes.fresh_cache}, keeps_answers=True)

    def _install(self, arguments: Sequence[str], index: str | None) -> UvWarnings:
        try:
            return self._on_indexes("install", arguments, index)
        except (Unsatisfiable, IndexFailed) as error:
            if self.fallback is None:
                raise _not_served(error) from None
            flags = [f"--find-links={self.fallback}"]
            if isinstance(error, IndexFailed) and "--no-index" not in self.flags:
                flags.append("--no-index")
        try:
            return self._on_indexes("install", [*arguments, *flags], None)
        except Unsatisfiable as error:
            raise _not_served(error) from None

    def _on_indexes(self, command: str, arguments: Sequence[str], index: str | None) -> UvWarnings:
        first = Index(index, "the torch index") if index else None
        if first or self.only:
            arguments = [*arguments, "--index-strategy=first-index"]
        try:
            with self.indexes.config_file(first, self.only, self.more_settings, self.keeps_answers) as config:
                return super().pip(command, [*arguments, f"--config-file={config}"])
        except IndexFailed as failure:
            if self.only:
                raise
            raise self.indexes.named(failure) from None


def _not_served(error: Unsatisfiable | IndexFailed) -> OperationFailed:
    """Blame the index, and not the user's pins: each pin was found when the plan was made."""
    if isinstance(error, IndexFailed):
        return error
    cause = error.message
    if error.refusals:
        cause = f"it answers {listed(error.refusals.values())}"
    return OperationFailed(f"the index does not serve what was planned: {cause}", "Try again.")

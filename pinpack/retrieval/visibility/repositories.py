"""The files and commits of a view that belong to repositories, and so are ranked as code is."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from pinpack.retrieval.text.paths import Role
from pinpack.retrieval.visibility.catalog import Catalog
from pinpack.retrieval.visibility.columns import Mask
from pinpack.retrieval.visibility.files import FileIndex

# A source is a repository if this share of its files' chunks are programs. A wiki with a script in it is none.
_LEAST_PROGRAM_SHARE = 0.1


@dataclass(frozen=True, slots=True, eq=False)
class Repositories:
    files: FileIndex
    is_member: Mask
    """For each record of the catalog, whether it is visible and of a repository."""
    is_current: Mask
    """The same whatever the filters are. A file that they leave out still leads to its commits."""
    has_files: bool
    """Whether any file passes the filters."""


def is_repository(file_chunks: Any, program_chunks: Any) -> Any:
    """The arguments count what the caller may read of a source, whatever the filters. They may be arrays."""
    return (program_chunks > 0) & (program_chunks >= _LEAST_PROGRAM_SHARE * file_chunks)


def repositories_in(
    catalog: Catalog, current: Mask, visible: Mask, sources: Collection[str] | None = None
) -> Repositories | None:
    """None if the view has no repository. Only files and commits are looked at, however much else the store holds.

    A partial catalog can't tell which sources are repositories, so they are given as `sources`.
    """
    if not sources and "code" not in catalog.kinds.numbers:
        return None
    files = catalog.file_index()
    records = files.with_role["record"][current[files.with_role["record"]]]
    is_file = files.records["role"][records] != Role.COMMIT
    source = catalog.records["source"][records]
    is_current = np.zeros(len(current), bool)
    if sources is None:
        chunks = catalog.records["end_slot"][records] - catalog.records["first_slot"][records]
        file_chunks = np.bincount(source, chunks * is_file)
        program_chunks = np.bincount(source, chunks * files.records["is_program"][records])
        is_current[records] = is_repository(file_chunks, program_chunks)[source]
    else:
        is_current[records] = np.isin(source, catalog.sources.numbers_of(sources))
    is_member = is_current & visible
    if not is_member.any():
        return None
    return Repositories(files, is_member, is_current, has_files=bool((is_member[records] & is_file).any()))

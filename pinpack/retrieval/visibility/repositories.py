"""The files and commits of a view that belong to repositories, and so are ranked as code is."""

from dataclasses import dataclass

import numpy as np

from pinpack.retrieval.text.paths import Role
from pinpack.retrieval.visibility.catalog import Catalog
from pinpack.retrieval.visibility.columns import Ints, Mask
from pinpack.retrieval.visibility.files import NO_ROLE, FileIndex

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


def repositories_in(catalog: Catalog, current: Mask, visible_records: Ints) -> Repositories | None:
    """`visible_records` has the record of each visible chunk. None if the view has no repository."""
    if "code" not in catalog.kinds.numbers:
        return None
    files = catalog.file_index()
    size = len(current)
    role = files.records["role"][:size]
    source = catalog.records["source"][:size]
    sources = len(catalog.sources.values)
    # What makes a source a repository is all that the caller may read of it, whatever the filters.
    chunk_records = catalog.chunks["record"][catalog.chunks["record"] < size]
    chunks = np.bincount(chunk_records, minlength=size) * current
    file_chunks = np.bincount(source, chunks * ((role != NO_ROLE) & (role != Role.COMMIT)), sources)
    program_chunks = np.bincount(source, chunks * files.records["is_program"][:size], sources)
    is_repository = (program_chunks > 0) & (program_chunks >= _LEAST_PROGRAM_SHARE * file_chunks)

    is_member = np.zeros(size, bool)
    is_member[visible_records] = True
    is_current = current & (role != NO_ROLE) & is_repository[source]
    is_member &= is_current
    if not is_member.any():
        return None
    return Repositories(files, is_member, is_current, has_files=bool((is_member & (role != Role.COMMIT)).any()))

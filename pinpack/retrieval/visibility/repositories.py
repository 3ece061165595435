"""The files and commits of a view that belong to repositories, and so are ranked as code is."""

from dataclasses import dataclass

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


def repositories_in(catalog: Catalog, current: Mask, visible: Mask) -> Repositories | None:
    """None if the view has no repository. Only files and commits are looked at, however much else the store holds."""
    if "code" not in catalog.kinds.numbers:
        return None
    files = catalog.file_index()
    # What makes a source a repository is all that the caller may read of it, whatever the filters.
    records = files.with_role["record"][current[files.with_role["record"]]]
    is_file = files.records["role"][records] != Role.COMMIT
    source = catalog.records["source"][records]
    chunks = catalog.records["end_slot"][records] - catalog.records["first_slot"][records]
    file_chunks = np.bincount(source, chunks * is_file)
    program_chunks = np.bincount(source, chunks * files.records["is_program"][records])
    is_repository = (program_chunks > 0) & (program_chunks >= _LEAST_PROGRAM_SHARE * file_chunks)

    is_current = np.zeros(len(current), bool)
    is_current[records] = is_repository[source]
    is_member = is_current & visible
    if not is_member.any():
        return None
    return Repositories(files, is_member, is_current, has_files=bool((is_member[records] & is_file).any()))

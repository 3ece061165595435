"""What a file's path says of it: its role in a repository, and the words of its name and folders."""

import re
from enum import IntEnum
from typing import NamedTuple

from pinpack.core.source_code import is_program
from pinpack.retrieval.text.code_terms import folded
from pinpack.retrieval.text.terms import stems_of


class Role(IntEnum):
    SOURCE = 0
    TEST = 1
    EXAMPLE = 2
    VENDORED = 3
    """Vendored, generated or minified: nobody in the project wrote it."""
    CONFIGURATION = 4
    """Settings, scripts for building, data, and any other text that is neither a program nor prose."""
    DOCUMENTATION = 5
    CHANGELOG = 6
    COMMIT = 7


_VENDORED = re.compile(
    r"(?i)/(?:_?vendor(?:ed)?|third[_-]?party|node_modules|deps|dist|_*generated_*)/"
    r"|[._-](?:min|pb|pb2|gen|generated|designer|g)\.\w+$|[.-]lock\.\w+$|\.(?:lock|sum|snap|map)$"
)
_TEST = re.compile(
    r"(?i:/(?:\w*_|\w++[.-]_*+)?(?:tests?|specs?|testdata|testsuite|fixtures|e2e)(?:_\w*+|_*+[.-]\w++)?/"
    r"|/(?:tests?[_-][^/]*|conftest\.py|tests?\.\w+)$|[._-](?:tests?|spec)\.\w+$)"
    r"|[a-z](?:Tests?|Spec|Suite)(?:\.\w+$|/)|^[^/]*/testing/"
)
# Below `src` or `lib`, a folder named `benchmark` or `docs` is a part of the program.
_EXAMPLE = re.compile(
    r"(?i)[^/]*/(?:(?!src/|lib/)[^/]*/)*?"
    r"(?:\w+[ _-])?(?:examples?|samples?|demos?|bench(?:es|marks?)?|docs?_src|docs?|playground)/"
)
_NO_PROSE = re.compile(r"(?:file|/requirements[^/]*\.txt|/CMakeLists\.txt|/\.[^/.]*)$")
_CHANGELOG = re.compile(r"(?i)/(?:change[_-]?logs?|changes|history|news|releases?(?:[_-]?notes)?|whats_?new)(?:[./]|$)")
# Such a file stands for its folder, and is named by it.
_NAMED_BY_FOLDER = frozenset(("__init__", "index", "mod", "init", "lib", "main", "readme"))


class FileName(NamedTuple):
    role: Role
    folded: str
    """The name without its suffix, case and punctuation."""
    stems: frozenset[str]
    folder_stems: frozenset[str]


def read_path(key: str, *, is_prose: bool) -> FileName:
    """`key` is a file's path, after the prefix of its source."""
    *folders, name = key.split("/")
    name = name.rpartition(".")[0] or name
    if name.casefold() in _NAMED_BY_FOLDER and len(folders) > 1:
        name = folders[-1]
    folder_stems = frozenset(stem for folder in folders[1:] for stem in stems_of(folder))
    return FileName(_role_of(key, is_prose=is_prose), folded(name), frozenset(stems_of(name)), folder_stems)


def _role_of(key: str, *, is_prose: bool) -> Role:
    if _VENDORED.search(key):
        return Role.VENDORED
    if _TEST.search(key):
        return Role.TEST
    if is_prose and not _NO_PROSE.search(key):
        return Role.CHANGELOG if _CHANGELOG.search(key) else Role.DOCUMENTATION
    if _EXAMPLE.match(key):
        return Role.EXAMPLE
    return Role.SOURCE if is_program(key) else Role.CONFIGURATION

"""Patterns of file names, as a .gitignore file has them."""

import logging
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

from pinpack.core.errors import InvalidInput

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

log = logging.getLogger("pinpack")


def compile_patterns(lines: Iterable[str], *, strict: bool = False) -> "GitIgnoreSpec":
    """Compile .gitignore lines. A line that makes no sense matches nothing, as in git, or is refused if `strict`."""
    from pathspec import GitIgnoreSpec

    spec = GitIgnoreSpec.from_lines([])
    for line in lines:
        try:
            spec += GitIgnoreSpec.from_lines([line])
        except (ValueError, re.error) as error:
            if strict:
                raise InvalidInput(f"{line!r} is not a pattern. Write it as in a .gitignore file.") from error
            log.debug("A line of a .gitignore file is not a pattern, and matches nothing.")
    return spec

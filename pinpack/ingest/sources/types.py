"""The types of source that a service stands behind: those of Pinpack, and those that other packages add."""

from importlib import import_module
from importlib.metadata import entry_points

from pinpack.core.errors import InvalidInput
from pinpack.ingest.sources.protocol import SourceType

ENTRY_POINT_GROUP = "pinpack.sources"
_OWN_TYPES = ("drive", "github", "imap", "slack")  # Each is a module of this package.


def type_names() -> list[str]:
    return sorted({*_OWN_TYPES, *entry_points(group=ENTRY_POINT_GROUP).names})


def load_type(name: str) -> SourceType:
    """Only the types that are used are imported. Another package's type comes first, as its readers do."""
    for point in entry_points(group=ENTRY_POINT_GROUP, name=name):
        try:
            source_type = point.load()
        except Exception as error:
            raise InvalidInput(f"The source type {name} ({point.value}) can't be loaded: {error}.") from error
        if not isinstance(source_type, SourceType):
            raise InvalidInput(f"{point.value} is not a pinpack.ingest.SourceType.")
        return source_type
    own: SourceType = import_module(f"pinpack.ingest.sources.{name}").SOURCE_TYPE
    return own

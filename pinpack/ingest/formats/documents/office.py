"""Office files and books. What is inside the container says which kind a file is, whatever its name."""

import logging
import zipfile
import zlib
from collections.abc import Iterator
from functools import partial
from xml.etree import ElementTree
from xml.parsers.expat import ExpatError

from pinpack.ingest.formats import limits
from pinpack.ingest.formats.dates import unambiguous_date
from pinpack.ingest.formats.documents.epub import read_epub
from pinpack.ingest.formats.documents.open_document import read_open_document
from pinpack.ingest.formats.documents.slides import slide_sections
from pinpack.ingest.formats.documents.word import word_sections
from pinpack.ingest.formats.left_out import LeftOut
from pinpack.ingest.formats.protocol import ENCRYPTED, Part, Reader, Skipped, SourceFile, Unreadable, Unsupported
from pinpack.ingest.formats.sections import Properties, document_drafts
from pinpack.ingest.formats.sniffing import COMPOUND_MARK, OFFICE_SUFFIXES, damaged
from pinpack.ingest.formats.tables.ods_details import ods_details
from pinpack.ingest.formats.tables.sheets import read_workbook
from pinpack.ingest.formats.tables.xls_details import xls_details
from pinpack.ingest.formats.tables.xlsx_details import xlsx_details

log = logging.getLogger("pinpack")

_ZIP_SIGNATURE = b"PK\x03\x04"
_ZIP_NAME_OFFSET = 30  # The name of an archive's first member begins at this byte.
_FIRST_MEMBERS = (b"[Content_Types].xml", b"_rels/", b"docProps/", b"word/", b"xl/", b"ppt/", b"mimetype")
_OPEN_DOCUMENT = b"application/vnd.oasis.opendocument."
_MAX_LOCK_BYTES = 1000
# The libraries have no errors of their own for a part that is missing or malformed.
_DAMAGE_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    ExpatError,
    SyntaxError,
    EOFError,
    OSError,
    KeyError,
    ValueError,
    AttributeError,
)


def _is_container(file: SourceFile) -> bool:
    if file.head.startswith(_ZIP_SIGNATURE):
        return file.head.startswith(_FIRST_MEMBERS, _ZIP_NAME_OFFSET)
    return file.head.startswith(COMPOUND_MARK)


def _has_office_suffix(file: SourceFile) -> bool:
    return file.suffix in OFFICE_SUFFIXES


def _read(file: SourceFile) -> Iterator[Part]:
    if file.head.startswith(_ZIP_SIGNATURE):
        with limits.open_zip(file.path) as archive:
            try:
                yield from _read_archive(file, archive)
            except _DAMAGE_ERRORS as error:
                raise damaged(file, error) from error
    elif file.head.startswith(COMPOUND_MARK):
        yield from _read_compound(file)
    elif b"urn:schemas-microsoft-com:office:spreadsheet" in file.head:
        raise _save_as("an XML spreadsheet of Excel 2003", ".xlsx")
    elif file.head:
        raise damaged(file, f"it doesn't begin as a {file.suffix} file does")


def _read_archive(file: SourceFile, archive: zipfile.ZipFile) -> Iterator[Part]:
    """Microsoft's formats show their kind by a folder's name, and OpenDocument by the member `mimetype`."""
    names = set(archive.namelist())
    folders: set[str] = set()
    if "[Content_Types].xml" in names:
        folders = {name.partition("/")[0] for name in names}
    mimetype = archive.read("mimetype") if "mimetype" in names else b""
    omitted = LeftOut()

    if "xl" in folders or mimetype.startswith(_OPEN_DOCUMENT + b"spreadsheet"):
        yield from read_workbook(file, partial(xlsx_details if "xl" in folders else ods_details, archive))
    elif "word" in folders:
        yield from document_drafts(file, word_sections(archive, omitted), _properties(archive))
    elif "ppt" in folders:
        # A deck's title is mostly that of the template from which the deck was made.
        properties = _properties(archive)._replace(title=None)
        yield from document_drafts(file, slide_sections(archive, omitted), properties)
    elif mimetype.startswith((_OPEN_DOCUMENT + b"text", _OPEN_DOCUMENT + b"presentation")):
        yield from read_open_document(file, archive)
    elif "META-INF/container.xml" in names:
        yield from read_epub(file, archive)
    elif _has_office_suffix(file):
        raise damaged(file, "it is an archive with no document in it")
    else:
        raise Unsupported
    yield from omitted.parts()


def _read_compound(file: SourceFile) -> Iterator[Part]:
    """A compound file is the container of Office before 2007, and of every later file that has a password."""
    import olefile

    try:
        with file.path.open("rb") as stream, olefile.OleFileIO(stream) as container:
            streams = {path[0].lower() for path in container.listdir()}
    except (OSError, ValueError) as error:
        raise damaged(file, error) from error
    if "encryptedpackage" in streams:
        raise Unreadable(ENCRYPTED)
    if streams & {"workbook", "book"}:
        yield from read_workbook(file, lambda omitted: xls_details(file.path))
    elif "worddocument" in streams:
        raise _save_as("a Word 97–2003 document", ".docx")
    elif "powerpoint document" in streams:
        raise _save_as("a PowerPoint 97–2003 presentation", ".pptx")
    elif _has_office_suffix(file):
        raise damaged(file, "there is no document in it")
    else:
        raise Unsupported


def _properties(archive: zipfile.ZipFile) -> Properties:
    try:
        core = ElementTree.fromstring(archive.read("docProps/core.xml"))
    except (KeyError, SyntaxError) as error:
        log.debug("An Office file has no readable properties (%s)", type(error).__name__)
        return Properties()
    time = unambiguous_date(core.findtext("{*}modified")) or unambiguous_date(core.findtext("{*}created"))
    author = core.findtext("{*}creator")
    # python-pptx's template has its maker's name in place of the author's.
    if author == "Steve Canny" and "python-pptx" in core.findtext("{*}description", ""):
        author = None
    return Properties(core.findtext("{*}title"), author, time)


def _save_as(kind: str, suffix: str) -> Unreadable:
    return Unreadable(f"it is {kind}, which Pinpack doesn't read; save it as {suffix}")


def _is_lock(file: SourceFile) -> bool:
    base_name = file.name.rpartition("/")[2]
    return base_name.startswith(("~$", ".~lock.")) and len(file.head) < _MAX_LOCK_BYTES


def _skip_lock(file: SourceFile) -> Iterator[Part]:
    yield Skipped("lock file", "an office program keeps it while the document is open")


LOCK = Reader("office lock", _is_lock, _skip_lock, isolated=False)
OFFICE = Reader("office", _is_container, _read)
NAMED_OFFICE = Reader("office by name", _has_office_suffix, _read)

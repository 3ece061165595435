"""Documents, slides and calendars. Each but a calendar is one record, cut into sections by `formats.sections`.

- `calendar`: iCalendar files, with a record for each event.
- `calendar_dates`: the dates of a recurring event.
- `calendar_rules`: a recurring event's rule, in words.
- `css`: the properties of a page's styles that change what it says.
- `epub`: EPUB books.
- `front_matter`: the fields of Markdown's front matter, as metadata.
- `html`: web pages, as HTML or MHTML.
- `html_blocks`: turns a tree of HTML into text. Word, OpenDocument, mails and events come down to that too.
- `html_controls`: a page's check boxes and fields, and Confluence's macros.
- `html_lists`: the labels of a page's lists.
- `markdown`: Markdown and its front matter.
- `notebook`: Jupyter notebooks.
- `odf_html`: turns OpenDocument's text into HTML.
- `office`: tells which kind a container is, and hands it to the module of that kind.
- `open_document`: OpenDocument texts and presentations.
- `pdf`: a PDF, page by page.
- `pdf_annotations`: the form and the notes on a PDF's page.
- `pdf_drawings`: the strokes and check boxes that a PDF's page draws.
- `pdf_text`: the lines of a PDF's page.
- `rst`: reStructuredText.
- `rtf`: RTF.
- `slides`: PowerPoint presentations.
- `word`: Word documents.
- `word_numbering`: the labels of Word's numbered paragraphs.
"""

from pinpack.ingest.formats.documents.calendar import CALENDAR
from pinpack.ingest.formats.documents.html import HTML
from pinpack.ingest.formats.documents.markdown import MARKDOWN
from pinpack.ingest.formats.documents.office import LOCK, NAMED_OFFICE, OFFICE
from pinpack.ingest.formats.documents.open_document import FLAT_OPEN_DOCUMENT
from pinpack.ingest.formats.documents.pdf import NAMED_PDF, PDF
from pinpack.ingest.formats.documents.rst import RST
from pinpack.ingest.formats.documents.rtf import RTF
from pinpack.ingest.formats.protocol import Reader
from pinpack.ingest.formats.tables.sheets import CSV

# Content counts first. The last two take files that only have a format's suffix, mostly to say what is wrong.
READERS: tuple[Reader, ...] = (
    LOCK,
    PDF,
    OFFICE,
    RTF,
    FLAT_OPEN_DOCUMENT,
    CALENDAR,
    HTML,
    CSV,
    MARKDOWN,
    RST,
    NAMED_PDF,
    NAMED_OFFICE,
)

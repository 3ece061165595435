"""Documents, slides and calendars. Each but a calendar is one record, cut into sections by `formats.sections`.

- `calendar`: iCalendar files, with a record for each event.
- `html`: web pages, and the HTML that Word files, mails and events come down to.
- `markdown`: Markdown and its front matter.
- `front_matter`: the fields of Markdown's front matter, as metadata.
- `office`: tells which kind an Office file is, and hands it to `word`, `slides` or the tables package.
- `pdf`: the text of a PDF, page by page.
- `rst`: reStructuredText.
- `slides`: PowerPoint presentations.
- `word`: Word documents.
"""

from pinpack.ingest.formats.documents.calendar import CALENDAR
from pinpack.ingest.formats.documents.html import HTML
from pinpack.ingest.formats.documents.markdown import MARKDOWN
from pinpack.ingest.formats.documents.office import LOCK, NAMED_OFFICE, OFFICE
from pinpack.ingest.formats.documents.pdf import NAMED_PDF, PDF
from pinpack.ingest.formats.documents.rst import RST
from pinpack.ingest.formats.protocol import Reader
from pinpack.ingest.formats.tables.sheets import CSV

# Content counts first. The last two take files that only have a format's suffix, mostly to say what is wrong.
READERS: tuple[Reader, ...] = (LOCK, PDF, OFFICE, CALENDAR, HTML, CSV, MARKDOWN, RST, NAMED_PDF, NAMED_OFFICE)

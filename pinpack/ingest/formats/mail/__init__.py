"""Mail, in files and mailboxes.

- `message`: turns one mail into records, and reads .eml files.
- `mime`: keeps malformed and overlong headers from stalling the email package.
- `headers`: reads headers as mail programs really write them.
- `body`: turns a MIME tree into one text and a list of attachments.
- `signed`: unwraps mail that is signed with S/MIME.
- `quotes`: tells a mail's own words from the history that it quotes.
- `attachments`: turns attachments into records.
- `mbox`: streams mbox files.
- `maildir`: recognises a Maildir's folders and its housekeeping files.
- `outlook`: reads Outlook's .msg files.
"""

from functools import partial

from pinpack.ingest.formats.mail import maildir, mbox, message, outlook
from pinpack.ingest.formats.protocol import Reader, ReadInside


def mail_readers(read_inside: ReadInside) -> tuple[Reader, ...]:
    """An attachment may be in any format, so the registry hands in its call for reading one."""
    return (
        maildir.HOUSEKEEPING,
        Reader("msg", outlook.is_msg, partial(outlook.read_msg, read_inside=read_inside)),
        Reader("eml", message.is_eml, partial(message.read_eml, read_inside=read_inside)),
        Reader("mbox", mbox.is_mbox, partial(mbox.read_mbox, read_inside=read_inside), streams=True),
    )

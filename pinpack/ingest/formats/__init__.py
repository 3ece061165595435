"""The formats that ingest reads. Each has a `Reader`, which turns one file into drafts of records.

Shared by all formats:

- `protocol`: what a reader is given, and what it gives back.
- `registry`: the list of readers, and the call that reads a file with the first that accepts it.
- `sandbox`: runs a reader in a child process.
- `limits`: how large a file may be, and how much time and memory its reader gets.
- `decoding`: turns bytes into text.
- `sniffing`: helps to tell a format by a file's first bytes.
- `json_files`: reads JSON and JSON Lines.
- `dates`: reads dates as documents and exports write them.
- `sections`: turns a document's headings, paragraphs and tables into its record.
- `markup`: superscripts, strokes, list labels, equations and page layout, written alike for every format.
- `patterns`: patterns of file names.
- `one_record`: joins the records of an attached or downloaded file into one.
- `left_out`: counts what a reader leaves out of a file.

The formats:

- `mail`: .eml, mbox, Maildir and Outlook files.
- `slack`: Slack exports.
- `tickets`: GitHub and Jira exports.
- `agents`: agents' events, transcripts and traces.
- `documents`: Markdown, reStructuredText, HTML, PDF, Word, OpenDocument, RTF, EPUB, notebooks, slides and calendars.
- `tables`: CSV files and spreadsheets.
- `captions`: the transcripts of meetings and videos.
- `ocr`: scans and screenshots.
- `archives`: ZIP archives, and compressed logs.
- `code`: source code.
- `text`: any other text.
"""

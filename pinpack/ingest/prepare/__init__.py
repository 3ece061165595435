"""What happens to a draft on its way to the ledger. Every write is chunked and linked; only ingest does the rest.

- `chunking`: cuts a draft into chunks.
- `log_lines`: the lines that stand out in a tool's output, which get chunks of their own.
- `mentions`: finds the commits, tickets, URLs, files and mails that a text refers to.
- `wording`: notes whether a chunk asks, speaks in the first person, or tells a time.
- `redact`: takes out secrets, base64, and packs that were pasted back.
- `encoded_data`: finds the base64.
- `secret_patterns`: finds the secrets.
- `adr`: recognises architecture decision records.
- `speakers`: who wrote a prompt: the user, a subagent, a timer or the harness.
- `trimming`: removes boilerplate, base64 and the middle of long output from a turn's text.
"""

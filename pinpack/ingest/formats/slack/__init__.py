"""Slack's exports, with a record for each message.

- `export`: reads an export, zipped or unpacked, and works out who may read each channel.
- `messages`: turns a message into a record.
- `text`: turns a message's markup, blocks and attachments into plain text.
"""

"""Optional extraction: a chat model turns events and messages into facts, and finished runs into summaries.

Nothing that the model says is trusted. Each proposal is checked against the records that it cites, and whatever is
written can be read only by those who may read all that the model saw. `pinpack.ledger.extraction_state` has the SQL.

- `extractor`: plans the batches of a pass, asks the model about each, and writes what passes the checks.
- `prompts`: the instructions and schemas that the model is given, and the checks on its proposals.
- `chat_client`: asks an OpenAI-compatible chat endpoint for JSON.
"""

"""Labelled data sets, read from the layouts in which they are published.

- `types`: questions, corpora and sets of them.
- `beir`: the BEIR layout.
- `conversations`: the LoCoMo and LongMemEval files.
- `files`: reading text and JSON, with errors that name the file and the line.
"""

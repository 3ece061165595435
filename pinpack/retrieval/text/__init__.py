"""Reading text and queries. Nothing here knows of the ledger or the index.

- `terms`: from text to BM25 terms.
- `code_terms`: the terms for what a chunk of code defines and calls.
- `paths`: a file's role and the words of its name.
- `parse_query`: whom and which days a query names, and what each search leg gets of it.
- `intent`: what kind of answer a query asks for.
- `code_query`: the names, paths and stack frames in a query.
- `query_dates`: the grammar of dates in queries.
- `excerpts`: the part of a chunk that bears most on a query.
"""

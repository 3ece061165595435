"""Reading text and queries. Nothing here knows of the ledger or the index.

- `terms`: from text to BM25 terms.
- `spelling`: the plain forms in which people type a word or an amount.
- `languages`: a text's language, and the stems of its words.
- `code_terms`: the terms for what a chunk of code defines and calls.
- `paths`: a file's role and the words of its name.
- `parse_query`: whom and which days a query names, and what each search leg gets of it.
- `parts`: the parts of a long or many-part query.
- `follow_up`: a question that leans on the queries before it.
- `names`: the names in a text, and the titles that a record goes by.
- `intent`: what kind of answer a query asks for.
- `code_query`: the names, paths and stack frames in a query.
- `query_dates`: the grammar of dates in queries.
- `relative_dates`: the days that are counted from today.
- `excerpts`: the part of a chunk that bears most on a query.
"""

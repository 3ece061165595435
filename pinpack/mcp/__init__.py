"""The store as tools for a model, by the Model Context Protocol.

- `agent`: the name, run and rights with which the model uses the store.
- `tools`: one class for each tool, with its arguments and its description.
- `results`: the text of the tools' results, cut to a budget.
- `server`: lists the tools and answers their calls, on standard input or for `pinpack.server.mcp`.
"""

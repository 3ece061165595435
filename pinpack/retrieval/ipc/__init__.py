"""How the processes of one store share its index, which only one of them can have open.

- `shared_retriever`: takes the index if it is free, and otherwise sends each call to the process that holds it.
- `holder_link`: the connections to that process, and the watch on whether it has stalled.
- `unix_socket`: the socket that carries those calls.
"""

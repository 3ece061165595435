"""How the processes of one store share its index, which only one of them can have open.

- `shared_retriever`: takes the index if it is free, and otherwise sends each call to the process that holds it.
- `unix_socket`: the socket that carries those calls.
"""

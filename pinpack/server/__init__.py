"""`pinpack serve`: the store over HTTP.

- `listen`: opens the port, and configures Uvicorn.
- `app`: the web application, with one route for each operation of the store.
- `auth`: finds the caller of a request, and guards a server that has no API keys.
- `lanes`: the threads for each kind of call, and turning calls away when too many queue.
- `errors`: turns errors into problem+json responses.
- `openapi`: makes /openapi.json.
- `mcp`: serves the MCP tools at /mcp.
- `inspector_routes`: serves the web inspector, whose files are in `inspector/`.
- `telemetry`: Prometheus metrics and OpenTelemetry spans.
"""

"""Serving the inspector's files. They hold nothing of the store, so they need no API key."""

from importlib.resources import files

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

_MEDIA_TYPES = {"html": "text/html", "js": "text/javascript", "css": "text/css", "svg": "image/svg+xml"}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "
        "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


def inspector_routes() -> list[Route]:
    # The files are read once and looked up by name, so that no request names a path on the disk.
    served = {}
    for file in (files("pinpack.server") / "inspector").iterdir():
        suffix = file.name.rpartition(".")[2]
        if suffix in _MEDIA_TYPES:
            served[file.name] = (file.read_bytes(), _MEDIA_TYPES[suffix])

    async def page(request: Request) -> Response:
        name = request.path_params.get("name", "index.html")
        if name not in served:
            raise HTTPException(404)
        body, media_type = served[name]
        return Response(body, headers=_HEADERS, media_type=media_type)

    return [Route("/", page), Route("/inspector/{name}", page)]

"""Who is calling. If the store has API keys, the request's key says so. If not, only local programs are let in."""

from urllib.parse import unquote, urlsplit

from starlette.requests import HTTPConnection

from pinpack.core.access import TRUSTS
from pinpack.core.errors import Forbidden, InvalidInput, Unauthorized
from pinpack.core.hosts import is_loopback
from pinpack.core.validation import check_members
from pinpack.store import Store
from pinpack.store.operation import trusted_at_most


def has_api_keys(store: Store) -> bool:
    """Whether any space ever had one."""
    backend = store._backend
    return backend.local.spaces.registry.has_api_keys() if backend.is_local else bool(store.list_keys())


def in_named_space(handle: Store, request: HTTPConnection, name: str | None = None) -> Store:
    """Move to the space `name`, or else to the one in the header `Pinpack-Space`, if there is one."""
    if name is None and "pinpack-space" in request.headers:
        name = unquote(request.headers["pinpack-space"])
    return handle if name is None else handle.space(name, create=False)


def authenticate(store: Store, request: HTTPConnection) -> Store:
    """Return the handle of the request's API key, or `store`, the owner's handle, if no key is needed.

    This reads the ledger, so call it on a worker thread.
    """
    scheme, _, secret = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer" and secret.strip():
        return store.with_key(secret.strip())
    if scheme or has_api_keys(store):
        raise Unauthorized("This store needs an API key. Pass api_key, or send 'Authorization: Bearer KEY'.")
    _require_local(request)
    return store


def handle_for(store: Store, request: HTTPConnection) -> Store:
    """Authenticate the request, and narrow the handle as its `Pinpack-*` headers ask."""
    handle = in_named_space(authenticate(store, request), request)
    name = request.headers.get("pinpack-as")
    viewed_name = request.headers.get("pinpack-view-as")
    trust = request.headers.get("pinpack-trust", "trusted")
    quoted_groups = request.headers.get("pinpack-groups", "").split(",")
    groups = check_members([unquote(group) for group in quoted_groups if group], "groups")
    if trust not in TRUSTS or (trust != "trusted" and not name):
        raise InvalidInput(f"Pinpack-Trust must be one of {', '.join(TRUSTS)}, and needs Pinpack-As.")
    if name:
        return trusted_at_most(handle.acting_as(unquote(name), groups), trust)
    if viewed_name:
        return handle.viewing_as(unquote(viewed_name), groups)
    if groups:
        raise InvalidInput("Pinpack-Groups needs Pinpack-As. Name the caller who is in those groups.")
    return handle


def _require_local(request: HTTPConnection) -> None:
    """Refuse web pages too. One can reach loopback through a name that it rebinds, or from its own origin."""
    headers = request.headers
    host = headers.get("host", "")
    is_proxied = "x-forwarded-for" in headers or "forwarded" in headers
    is_cross_site = headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
    is_cross_origin = headers.get("origin") not in (None, f"http://{host}")
    if not _names_loopback(host) or is_proxied or is_cross_site or is_cross_origin:
        raise Forbidden(
            "Without keys, the server answers only at a loopback address, and not to other sites' pages. "
            "Make a key with `pinpack keys create`."
        )


def _names_loopback(host_header: str) -> bool:
    try:
        return is_loopback(urlsplit(f"//{host_header}").hostname)
    except ValueError:
        return False

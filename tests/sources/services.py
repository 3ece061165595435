"""What the stand-ins for web services share: a server on loopback that notes its requests, and can be made to fail."""

import json
import secrets
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

import tomlkit


class Call(NamedTuple):
    path: str
    query: dict
    headers: dict


class Answer(NamedTuple):
    body: object
    status: int = 200
    headers: dict = {}  # noqa: RUF012


class Service:
    def __init__(self):
        self.calls = []
        self.faults = []
        """Each is a function that may give an `Answer` for a call, in place of the usual one."""
        self._errors = []

    def answer(self, call):
        return Answer({})

    def fail(self, path_end, answer, times=1, after=0):
        """Give this answer to some calls of a path, once `after` of them have passed."""
        turns = iter([None] * after + [answer] * times)
        self.faults.append(lambda call: next(turns, None) if call.path.endswith(path_end) else None)

    def take_paths(self):
        paths = [call.path for call in self.calls]
        self.calls.clear()
        return paths

    def __enter__(self):
        service = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                url = urlsplit(self.path)
                form = self.rfile.read(int(self.headers.get("content-length", 0))).decode()
                headers = {name.lower(): value for name, value in self.headers.items()}
                body, status, headers = service._respond(Call(url.path, dict(parse_qsl(url.query or form)), headers))
                data = body if isinstance(body, bytes) else json.dumps(body).encode()
                self.send_response(status)
                usual = {} if isinstance(body, bytes) else {"Content-Type": "application/json"}
                for name, value in {**usual, "Content-Length": len(data), **headers}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(data)

            do_POST = do_GET

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,)).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        if self._errors:  # Such as a request or an answer that the service's description doesn't allow.
            raise self._errors[0]

    def _respond(self, call):
        self.calls.append(call)
        try:
            return next(filter(None, (fault(call) for fault in self.faults)), None) or self.answer(call)
        except Exception as error:
            self._errors.append(error)
            return Answer({}, 400)


class SignIn(Service):
    """OAuth's token endpoint (RFC 6749) and its introspection (RFC 7662). Each refresh token is good for one use."""

    client_secret = "client-secret-of-the-tests"

    def __init__(self):
        super().__init__()
        self.user = ""
        self.issued = []
        self.access_tokens = set()
        self.assertions = []
        self._refresh_tokens = set()

    def new_refresh_token(self):
        return self._issue(self._refresh_tokens)

    def _issue(self, valid):
        self.issued.append(secrets.token_hex(12))
        valid.add(self.issued[-1])
        return self.issued[-1]

    def answer(self, call):
        form = call.query
        if call.path == "/introspect":
            return Answer({"active": True, "email": self.user} if form["token"] in self.access_tokens else {})
        tokens = {"token_type": "Bearer", "expires_in": 3599}
        if form["grant_type"] == "refresh_token" and form["refresh_token"] in self._refresh_tokens:
            self._refresh_tokens.remove(form["refresh_token"])
            tokens["refresh_token"] = self.new_refresh_token()
        elif form["grant_type"].endswith("jwt-bearer"):
            self.assertions.append(form["assertion"])
        elif (form["grant_type"], form.get("client_secret")) != ("client_credentials", self.client_secret):
            return Answer({"error": "invalid_grant", "error_description": f"Bad: {form.get('refresh_token')}"}, 400)
        return Answer(tokens | {"access_token": self._issue(self.access_tokens)})


def paged(entries, start, size):
    """A page, and where the next one starts. The second page is always empty, as the services' may be."""
    start = int(start or 0)
    if start < 0:
        return [], str(-start)
    end = start + size
    if end >= len(entries):
        return entries[start:], None
    return entries[start:end], str(-end if start == 0 else end)


def configured(folder, people=None, top=None, **sources):
    """Write pinpack.toml, and return its path."""
    path = folder / "pinpack.toml"
    path.write_text(tomlkit.dumps({**(top or {}), "people": people or {}, "sources": sources}))
    return path

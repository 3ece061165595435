"""Google Drive's API. Each request and answer is checked against the discovery document in Google's client library."""

import hashlib
import json
import re
from functools import cache
from importlib.metadata import distribution

from tests.sources.services import Answer, SignIn, paged

FOLDER = "application/vnd.google-apps.folder"
DOCUMENT = "application/vnd.google-apps.document"
PAGE_SIZE = 2
_TYPES = {"string": str, "boolean": bool, "array": list, "object": dict}


@cache
def _description():
    path = distribution("google-api-python-client").locate_file(
        "googleapiclient/discovery_cache/documents/drive.v3.json"
    )
    return json.loads(path.read_bytes())


def _method(path):
    methods = [method for resource in _description()["resources"].values() for method in resource["methods"].values()]
    fitting = [
        each
        for each in methods
        if each["httpMethod"] == "GET" and re.fullmatch(re.sub(r"{\w+}", "[^/]+", each["path"]), path)
    ]
    return min(fitting, key=lambda method: method["path"].count("{"))


def _selected(value, schema, fields):
    """The part of the value that `fields` asks for. Every name must be in the schema, and every value of its type."""
    schema = _description()["schemas"][schema["$ref"]] if "$ref" in schema else schema
    assert isinstance(value, _TYPES[schema["type"]]), (value, schema)
    if schema["type"] == "array":
        return [_selected(entry, schema["items"], fields) for entry in value]
    if schema["type"] != "object":
        return value
    wanted = _parsed(fields) if fields else dict.fromkeys(value, "")
    assert {*wanted, *value} <= set(schema["properties"]), (wanted, value)
    return {
        name: _selected(value[name], schema["properties"][name], inner)
        for name, inner in wanted.items()
        if name in value
    }


def _parsed(fields):
    """Read "a,b(c,d)" as {"a": "", "b": "c,d"}."""
    found, depth, start = {}, 0, 0
    for position, char in enumerate(f"{fields},"):
        depth += (char == "(") - (char == ")")
        if char == "," and depth == 0:
            name, _, inner = fields[start:position].partition("(")
            found[name] = inner[:-1]
            start = position + 1
    return found


def person(address, **more):
    return {"type": "user", "role": "reader", "emailAddress": address, **more}


class Drive(SignIn):
    def __init__(self):
        super().__init__()
        self.shared_drive = None
        self.files = {"top": {"id": "top", "name": "Team", "mimeType": FOLDER, "permissions": []}}
        self.contents = {}
        self.changes = []

    def source(self, **more):
        oauth = {"client_id": "pinpack", "refresh_token_env": "DRIVE_TOKEN", "token_url": f"{self.url}/token"}
        folder = "https://drive.google.com/drive/u/0/folders/top?usp=sharing"
        return {"type": "drive", "url": f"{self.url}/drive/v3", "folder": folder, "oauth": oauth, **more}

    def put(self, file_id, name, content=None, parent="top", permissions=(), media_type="text/plain"):
        self.contents[file_id] = data = content.encode() if isinstance(content, str) else content
        self.files[file_id] = {
            "id": file_id,
            "name": name,
            "mimeType": FOLDER if content is None else media_type,
            "parents": [parent],
            "modifiedTime": "2024-03-02T10:00:00.000Z",
            "lastModifyingUser": {"displayName": "Ann Roe"},
            "webViewLink": f"https://docs.google.com/document/d/{file_id}/edit?usp=drivesdk",
        }
        is_own_format = content is None or media_type == DOCUMENT
        checksum = {} if is_own_format else {"md5Checksum": hashlib.md5(data).hexdigest(), "size": str(len(data))}
        self.change(file_id, permissions=list(permissions), **checksum)

    def change(self, file_id, **fields):
        self.files[file_id] |= fields
        self.changes.append(file_id)

    def _permissions(self, file):
        inherited = [
            each
            for parent in file.get("parents", ())
            if parent in self.files
            for each in self._permissions(self.files[parent])
        ]
        return inherited + file["permissions"]

    def _shown(self, file):
        permissions = self._permissions(file)
        if not self.shared_drive:
            return file | {"permissions": permissions}
        ids = [str(permission) for permission in permissions]
        sharing = {
            "driveId": self.shared_drive,
            "permissionIds": ids,
            "hasAugmentedPermissions": bool(file["permissions"]),
        }
        return {name: value for name, value in file.items() if name != "permissions"} | sharing

    def answer(self, call):
        if call.path == "/token":
            return super().answer(call)
        if call.headers.get("authorization", "").removeprefix("Bearer ") not in self.access_tokens:
            return Answer({"error": {"code": 401, "message": "Invalid Credentials"}}, 401)
        path = call.path.removeprefix("/drive/v3/")
        method = _method(path)
        assert set(call.query) <= {*method["parameters"], *_description()["parameters"]}, call
        file_id = [*path.split("/"), ""][1]
        if path.endswith("/export") or call.query.get("alt") == "media":
            assert path.endswith("/export") == (self.files[file_id]["mimeType"] == DOCUMENT)
            return Answer(self.contents[file_id])
        if path.startswith("changes") or path == "files":
            assert call.query.get("driveId") == self.shared_drive
        return Answer(_selected(self._body(path, file_id, call.query), method["response"], call.query.get("fields")))

    def _body(self, path, file_id, query):
        if path == "changes/startPageToken":
            return {"startPageToken": str(len(self.changes))}
        if path == "changes":
            changed = [(each, self.files.get(each)) for each in self.changes]
            entries = [
                {"changeType": "file", "fileId": each} | ({"file": self._shown(file)} if file else {"removed": True})
                for each, file in changed
            ]
            body = self._page("changes", entries, query)
            return body if "nextPageToken" in body else body | {"newStartPageToken": str(len(self.changes))}
        if path == "files":
            parent = re.fullmatch(r"'(\w+)' in parents and trashed = false", query["q"])[1]
            children = [
                file for file in self.files.values() if file.get("parents") == [parent] and not file.get("trashed")
            ]
            return self._page("files", list(map(self._shown, children)), query)
        if path.endswith("/permissions"):
            return self._page("permissions", self._permissions(self.files[file_id]), query)
        return self._shown(self.files[file_id])

    def _page(self, field, entries, query):
        page, token = paged(entries, query.get("pageToken"), PAGE_SIZE)
        return {field: page} | ({"nextPageToken": token} if token else {})

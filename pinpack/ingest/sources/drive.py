"""The files in a folder of Google Drive, or in a shared drive, kept up to date by Drive's feed of changes."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from httpx import Response

from pinpack.core import times
from pinpack.core.errors import InvalidInput
from pinpack.core.hashing import digest
from pinpack.core.links import IS, drive_file_name
from pinpack.core.records import Link
from pinpack.core.validation import one_line
from pinpack.ingest.formats.json_files import Object, moment, name_in
from pinpack.ingest.formats.protocol import Failed, Part, Skipped
from pinpack.ingest.sources.downloads import downloaded_parts, reason_to_pass_over
from pinpack.ingest.sources.oauth import GOOGLE_TOKEN_URL, OAuthOptions, OAuthToken
from pinpack.ingest.sources.protocol import (
    Content,
    Context,
    Item,
    Listing,
    Problem,
    Request,
    SourceError,
    SourceType,
    is_review_due,
)
from pinpack.ingest.sources.service import Failing, Refused, Service, check_url

_SCOPE = "https://www.googleapis.com/auth/drive.readonly"
_GOOGLE_TYPE = "application/vnd.google-apps."
_FOLDER = f"{_GOOGLE_TYPE}folder"
_OFFICE_TYPE = "application/vnd.openxmlformats-officedocument."
# Google's own files are exported as Office's, which keep their comments, number formats and notes.
_EXPORTS = {
    f"{_GOOGLE_TYPE}document": (".docx", f"{_OFFICE_TYPE}wordprocessingml.document"),
    f"{_GOOGLE_TYPE}spreadsheet": (".xlsx", f"{_OFFICE_TYPE}spreadsheetml.sheet"),
    f"{_GOOGLE_TYPE}presentation": (".pptx", f"{_OFFICE_TYPE}presentationml.presentation"),
}
_PERMISSION_FIELDS = "permissions(type,emailAddress,domain,allowFileDiscovery,deleted,expirationTime,view)"
_FILE_FIELDS = (
    "id,name,mimeType,parents,trashed,size,md5Checksum,modifiedTime,webViewLink,driveId,"
    f"lastModifyingUser(displayName),permissionIds,hasAugmentedPermissions,{_PERMISSION_FIELDS}"
)
_FOLDER_ID = re.compile(r"(?:https://drive\.google\.com/\S*/folders/)?([\w-]+)(?:[/?]\S*)?")
_NOT_FOUND = 404
_PAGE_SIZE = 1000
_PERMISSIONS_PAGE_SIZE = 100
# When more downloads than this fail in a row, the fault is the service's and not a file's.
_MOST_FAILURES_IN_A_ROW = 3


@dataclass(frozen=True, slots=True)
class DriveOptions:
    folder: str
    """The id or the address of a folder or a shared drive, or "root" for all of My Drive."""
    oauth: OAuthOptions
    url: str = "https://www.googleapis.com/drive/v3"

    def __post_init__(self) -> None:
        check_url(self.url, "url")
        if not _FOLDER_ID.fullmatch(self.folder):
            raise InvalidInput('folder is the address of a folder or a shared drive, the id at its end, or "root".')


class DriveSource:
    """One item for each file. Its path has the file's id, and its name the folders above the file."""

    def __init__(self, options: DriveOptions, context: Context) -> None:
        self._context = context
        self._folder_id = _FOLDER_ID.sub(r"\1", options.folder, count=1)
        token = OAuthToken(options.oauth, context, GOOGLE_TOKEN_URL, _SCOPE)
        self._service = Service("Google Drive", options.url, token, context, is_throttled=_is_throttled)
        self._inherited: dict[str, list[Object]] = {}
        self._failures_in_a_row = 0
        self._has_passed_over = False

    def listings(self) -> Iterator[Listing]:
        bookmark = self._context.bookmark
        changes = None if is_review_due(bookmark.get("reviewed")) else self._changes(bookmark)
        if changes is None:
            yield from self._whole_tree()
        else:
            yield changes
        if self._has_passed_over:  # The feed won't name that file again, so the next run walks the tree.
            yield Listing(bookmark={})

    def fetch(self, requests: Sequence[Request]) -> Iterator[Content]:
        for request in requests:
            try:
                parts = self._download(request)
            except Failing as error:
                self._failures_in_a_row += 1
                if self._failures_in_a_row > _MOST_FAILURES_IN_A_ROW:
                    raise
                self._has_passed_over = True
                yield Content(request, [Failed("the download", str(error))], label=request.file.name)
            else:
                self._failures_in_a_row = 0
                yield Content(request, parts, is_final=True, label=request.file.name)

    def close(self) -> None:
        self._service.close()

    def _get(self, path: str, **parameters: Any) -> Any:
        return self._service.json_of(self._service.get(path, supportsAllDrives=True, **parameters))

    def _pages(self, path: str, page_token: str | None = None, **parameters: Any) -> Iterator[Object]:
        """A page may be empty, and still have others after it."""
        while True:
            page = self._get(path, pageToken=page_token, **parameters)
            yield page
            page_token = page.get("nextPageToken")
            if not page_token:
                return

    def _whole_tree(self) -> Iterator[Listing]:
        """All the readers come before any download, so that no file's failure can hold up a loss of access."""
        try:
            top = self._get(f"files/{self._folder_id}", fields="id,mimeType,driveId,trashed,parents")
            if top["mimeType"] != _FOLDER or top.get("trashed"):
                raise Refused("What `folder` names is no folder, or is in the bin.", _NOT_FOUND)
        except Refused as error:
            if error.status == _NOT_FOUND:
                yield Listing(readers=dict.fromkeys(self._context.known_paths, ()), bookmark={})
            raise
        drive_id = top.get("driveId")
        # The feed is opened first, so that it has whatever changes during the walk.
        token = self._get("changes/startPageToken", driveId=drive_id)["startPageToken"]
        started = times.now()
        folders = {top["id"]: ""}
        waiting = [top["id"]]
        items: list[Item] = []
        while waiting:
            folder_id = waiting.pop()
            for files in self._children(folder_id, drive_id):
                for inner in files:
                    if inner["mimeType"] == _FOLDER and inner["id"] not in folders:
                        folders[inner["id"]] = f"{folders[folder_id]}{_step(inner)}/"
                        waiting.append(inner["id"])
                listing = self._listing([(folders[folder_id], file) for file in files if file["mimeType"] != _FOLDER])
                items += listing.items
                yield Listing(readers=listing.readers)
        gone = sorted(set(self._context.known_paths) - {item.path for item in items})
        yield Listing(items, removed=gone, readers=dict.fromkeys(gone, ()))
        tree = {"drive": drive_id, "folders": folders, "above": self._folders_above(top)}
        yield Listing(bookmark={"token": token, "reviewed": started.isoformat(), **tree})

    def _folders_above(self, folder: Object) -> list[str]:
        """The ids of the folders whose sharing this one inherits, up to the first that the account can't open."""
        above: list[str] = []
        with suppress(Refused):
            while folder.get("parents") and folder["parents"][0] not in above:
                above.append(folder["parents"][0])
                folder = self._get(f"files/{above[-1]}", fields="parents")
        return above

    def _children(self, folder_id: str, drive_id: str | None) -> Iterator[list[Object]]:
        pages = self._pages(
            "files",
            q=f"'{folder_id}' in parents and trashed = false",
            corpora="drive" if drive_id else "user",
            driveId=drive_id,
            includeItemsFromAllDrives=True,
            pageSize=_PAGE_SIZE,
            fields=f"nextPageToken,incompleteSearch,files({_FILE_FIELDS})",
        )
        for page in pages:
            if page.get("incompleteSearch"):
                raise SourceError("Google Drive gave an incomplete list of a folder. The next sync asks again.")
            yield page.get("files", [])

    def _changes(self, bookmark: dict[str, Any]) -> Listing | None:
        """None if the tree must be walked. A folder's move or new sharing affects files that the feed doesn't name."""
        folders = bookmark["folders"]
        fields = f"nextPageToken,newStartPageToken,changes(changeType,fileId,driveId,removed,file({_FILE_FIELDS}))"
        options = {"driveId": bookmark["drive"], "includeItemsFromAllDrives": True, "pageSize": _PAGE_SIZE}
        try:
            pages = list(self._pages("changes", bookmark["token"], fields=fields, **options))
        except Refused:
            return None  # The place in the feed is no longer valid.
        latest = {change.get("fileId"): change for page in pages for change in page.get("changes", [])}
        present = []
        removed = []
        for file_id, change in latest.items():
            file = change.get("file") or {}
            parent = next((parent for parent in file.get("parents", ()) if parent in folders), None)
            is_our_drive = change.get("changeType") == "drive" and bookmark["drive"]
            is_our_folder = file_id in folders or file_id in bookmark["above"]
            if is_our_drive or is_our_folder or (parent and file["mimeType"] == _FOLDER):
                return None
            if parent and not change.get("removed") and not file.get("trashed"):
                present.append((folders[parent], file))
            elif self._path(file_id) in self._context.known_paths:
                removed.append(self._path(file_id))
        listing = self._listing(present)
        readers = {**listing.readers, **dict.fromkeys(removed, ())}
        next_bookmark = bookmark | {"token": pages[-1]["newStartPageToken"]}
        return replace(listing, removed=removed, readers=readers, bookmark=next_bookmark)

    def _path(self, file_id: str) -> str:
        return f"{self._context.root}/{file_id}"

    def _listing(self, files: list[tuple[str, Object]]) -> Listing:
        """`files` has the path of each file's folder, and the file."""
        items = []
        for folder_path, file in files:
            name = folder_path + _step(file) + _EXPORTS.get(file["mimeType"], ("",))[0]
            stamp = digest(name, file.get("md5Checksum") or file.get("modifiedTime")).hex()
            items.append(Item(self._path(file["id"]), stamp, name=name, details=file))
        readers = {item.path: self._readers(item) if self._context.wants(item.name or "") else [] for item in items}
        return Listing(items, readers=readers)

    def _readers(self, item: Item) -> list[str] | None:
        try:
            permissions = self._permissions(item.details)
        except Refused as error:
            reason = f"{item.name}: {error} Who may read it is unknown, so only the store's owner may."
            self._context.omissions.failed.append(Problem(item.path, reason))
            return []
        identities = []
        for permission in filter(_lets_find_and_read, permissions):
            if permission["type"] == "anyone":
                return None
            is_domain = permission["type"] == "domain"
            identities.append(f"domain:{permission.get('domain')}" if is_domain else permission.get("emailAddress", ""))
        return [identity for identity in identities if identity]

    def _permissions(self, file: Object) -> list[Object]:
        """A file in a shared drive is listed without its permissions, so they are asked for.

        The files of one folder that only inherit their permissions share one answer.
        """
        if "permissions" in file:
            return list(file["permissions"])
        is_inherited = file.get("hasAugmentedPermissions") is False and "permissionIds" in file
        likeness = repr((file.get("parents"), sorted(file["permissionIds"]))) if is_inherited else file["id"]
        if likeness not in self._inherited:
            fields = f"nextPageToken,{_PERMISSION_FIELDS}"
            pages = self._pages(f"files/{file['id']}/permissions", pageSize=_PERMISSIONS_PAGE_SIZE, fields=fields)
            self._inherited[likeness] = [permission for page in pages for permission in page.get("permissions", [])]
        return self._inherited[likeness]

    def _download(self, request: Request) -> Iterable[Part]:
        file = request.item.details
        media_type = file["mimeType"]
        is_exported = media_type in _EXPORTS
        reason = reason_to_pass_over(request.file.name, media_type, int(file.get("size") or 0))
        if reason or (media_type.startswith(_GOOGLE_TYPE) and not is_exported):
            return [Skipped("all of it", reason or "a shortcut, form or drawing has no text to export")]
        try:
            if is_exported:
                response = self._service.get(f"files/{file['id']}/export", mimeType=_EXPORTS[media_type][1])
            else:
                response = self._service.get(f"files/{file['id']}", alt="media", supportsAllDrives=True)
        except Refused as error:
            return [Failed("the download", str(error))]
        author = name_in(file.get("lastModifyingUser"), "displayName") or None
        dated = replace(request.file, time=moment(file.get("modifiedTime")) or times.now(), author=author)
        links = (Link(IS, drive_file_name(file["id"])),)
        template = replace(dated.draft("", "doc"), url=file.get("webViewLink"), links=links)
        return downloaded_parts(dated, response.content, template)


def _step(file: Object) -> str:
    """A name in Drive may have a slash in it."""
    return one_line(file["name"]).replace("/", "_") or file["id"]


def _lets_find_and_read(permission: Object) -> bool:
    """A file that is shared only by its link is not meant to be found by those who weren't sent the link."""
    expiry = moment(permission.get("expirationTime"))
    if permission.get("deleted") or permission.get("view") or (expiry and expiry <= times.now()):
        return False
    return permission["type"] in ("user", "group") or permission.get("allowFileDiscovery") is True


def _is_throttled(response: Response) -> bool:
    return response.status_code == 403 and re.search("(?i)(rate|daily)LimitExceeded", response.text) is not None


SOURCE_TYPE = SourceType("drive", DriveOptions, DriveSource)

"""Google Drive as a source."""

import json

import pytest

from tests.ingest.test_documents import docx, paragraph
from tests.sources.fake_drive import DOCUMENT, person
from tests.sources.services import Answer
from tests.support.builders import counts, keys

PEOPLE = {
    "ann": ["ann@example.org", "domain:example.org"],
    "bo": ["bo@example.org", "ops@example.org"],
    "cy": ["cy@partner.example"],
}


@pytest.fixture(params=[None, "shared"], ids=["my drive", "shared drive"])
def team(drive, request):
    drive.shared_drive = request.param
    drive.put("hr", "HR", permissions=[person("Ann@example.org")])
    drive.put("pay", "Pay", docx(paragraph("Pay rises in May.")), "hr", media_type=DOCUMENT)
    drive.put("leave", "leave.txt", "Thirty days.", "hr")
    drive.put("rota", "a/b.md", "Bo is on call.", permissions=[person("ops@example.org", type="group")])
    drive.put("film", "film.mp4", b"\0\0", media_type="video/mp4")
    return drive


def test_files_follow_the_feed_of_changes(store, team, sync, texts):
    assert counts(sync(team.source())) == (3, 0, 0, 0)
    assert sorted(keys(store.records())) == ["s/HR/Pay.docx", "s/HR/leave.txt", "s/a_b.md"]
    assert (store.get("s/HR/Pay.docx").author, store.get("s/HR/Pay.docx").time.month) == ("Ann Roe", 3)
    team.take_paths()
    assert counts(sync(team.source())) == (0, 0, 0, 0)
    assert team.take_paths() == ["/token", "/drive/v3/changes"]

    team.put("leave", "leave.txt", "Forty days.", "hr")
    team.put("twin", "leave.txt", "Another of one name.", "hr")
    team.put("other", "other.txt", "Outside the folder.", "elsewhere")
    team.change("rota", trashed=True)
    del team.files["pay"]
    team.changes.append("pay")
    assert counts(sync(team.source())) == (1, 1, 0, 2)
    assert texts() == ["Another of one name.", "Forty days."]
    assert "/drive/v3/files" not in team.take_paths()

    team.change("hr", parents=["elsewhere"])
    assert (sync(team.source()).removed, texts()) == (2, [])


def test_a_file_s_sharing_gives_its_readers(team, sync, texts):
    def seen():
        sync(team.source(), PEOPLE)
        return [name for name in ("ann", "bo", "cy", "di") if "Thirty days." in texts(name)]

    assert (seen(), texts("bo")) == (["ann"], ["Bo is on call."])
    team.take_paths()
    team.change("hr", permissions=[person("cy@partner.example")])
    assert seen() == ["cy"]
    assert not any(path.endswith(("/leave", "/export")) for path in team.take_paths())

    team.change("hr", permissions=[])
    for permission, expected in [
        ({"type": "domain", "domain": "example.org", "allowFileDiscovery": True}, ["ann"]),
        ({"type": "anyone", "allowFileDiscovery": False}, []),
        ({"type": "anyone", "allowFileDiscovery": True}, ["ann", "bo", "cy", "di"]),
        (person("ann@example.org", expirationTime="2020-01-01T00:00:00Z"), []),
        (person("ann@example.org", view="metadata"), []),
    ]:
        team.change("leave", permissions=[permission])
        assert seen() == expected


def test_sharing_that_cannot_be_read_closes_the_file(drive, sync, texts):
    drive.shared_drive = "shared"
    drive.put("a", "a.txt", "Plan", permissions=[person("ann@example.org")])
    drive.fail("/permissions", Answer({"error": {"code": 403, "message": "Insufficient permissions"}}, 403))
    report = sync(drive.source(), PEOPLE)
    assert (texts(), texts("ann"), "a.txt" in report.failed[0].reason) == (["Plan"], [], True)


def test_a_partial_listing_retires_nothing(team, sync, next_day):
    sync(team.source())
    next_day()
    team.fail("/files", Answer({"files": [], "incompleteSearch": True}))
    report = sync(team.source())
    assert (report.removed, "incomplete" in report.error) == (0, True)


def test_an_expired_token_is_renewed_and_a_rate_limit_is_waited_for(team, sync):
    team.faults.append(lambda call: team.access_tokens.clear() if len(team.calls) == 4 else None)
    team.fail("/export", Answer({"error": {"errors": [{"reason": "userRateLimitExceeded"}]}}, 403))
    assert (sync(team.source()).added, team.take_paths().count("/token")) == (3, 2)


def test_a_refused_sign_in_names_no_secret(drive, sync, monkeypatch):
    monkeypatch.setenv("DRIVE_TOKEN", "revoked-refresh-token")
    error = sync(drive.source()).error
    assert ("sign in again" in error, "revoked-refresh-token" in error) == (True, False)


def test_a_service_account_signs_its_own_request(drive, sync, monkeypatch):
    from cryptography.hazmat.primitives import serialization as formats
    from cryptography.hazmat.primitives.asymmetric import rsa
    from google.auth import jwt

    key = rsa.generate_private_key(65537, 2048)
    private = key.private_bytes(formats.Encoding.PEM, formats.PrivateFormat.PKCS8, formats.NoEncryption()).decode()
    public = key.public_key().public_bytes(formats.Encoding.PEM, formats.PublicFormat.SubjectPublicKeyInfo)
    monkeypatch.setenv("ACCOUNT", json.dumps({"client_email": "bot@example.org", "private_key": private}))
    oauth = {"service_account_env": "ACCOUNT", "subject": "ann@example.org", "token_url": f"{drive.url}/token"}
    assert sync(drive.source(oauth=oauth)).error is None
    claims = jwt.decode(drive.assertions[0], public)
    assert (claims["iss"], claims["sub"], claims["scope"][-14:]) == (
        "bot@example.org",
        "ann@example.org",
        "drive.readonly",
    )


@pytest.mark.every_backend
@pytest.mark.parametrize("is_synced_between", [True, False])
def test_a_file_never_takes_over_the_history_of_another(store, drive, sync, texts, is_synced_between):
    drive.put("a", "n.txt", "For Ann.", permissions=[person("ann@example.org")])
    sync(drive.source(), PEOPLE)
    drive.change("a", trashed=True)
    if is_synced_between:
        sync(drive.source(), PEOPLE)
    drive.put("b", "n.txt", "For Bo.", permissions=[person("bo@example.org")])
    for _ in range(2):
        sync(drive.source(), PEOPLE, full=True)
        assert [record.text for record in store.acting_as("bo").changes().records] == ["For Bo."]


def test_a_failing_download_holds_up_no_other_file_and_no_revocation(team, sync, texts):
    sync(team.source(), PEOPLE)
    team.put("bad", "bad.txt", "Late.")
    team.put("new", "new.txt", "New.")
    team.fail("/files/bad", Answer({"error": {"message": "Internal Error"}}, 500), times=3)
    team.change("hr", permissions=[])
    report = sync(team.source(), PEOPLE)
    assert (report.error, len(report.failed), texts("ann"), "New." in texts()) == (None, 1, [], True)
    assert (sync(team.source(), PEOPLE).added, "Late." in texts()) == (1, True)


def test_a_change_above_the_folder_or_its_loss_revokes_access(drive, sync, texts):
    drive.put("up", "Up", permissions=[person("bo@example.org"), person("ann@example.org")])
    drive.files["up"]["parents"] = []
    drive.files["top"]["parents"] = ["up"]
    drive.put("a", "a.txt", "Plan")
    sync(drive.source(), PEOPLE)
    drive.change("up", permissions=[person("ann@example.org")])
    sync(drive.source(), PEOPLE)
    assert (texts("ann"), texts("bo")) == (["Plan"], [])
    for is_trashed, expected in ((True, []), (False, ["Plan"])):
        drive.change("top", trashed=is_trashed)
        assert (bool(sync(drive.source(), PEOPLE).error), texts("ann")) == (is_trashed, expected)

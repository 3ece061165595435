"""IMAP, against a real Dovecot on loopback."""

import grp
import imaplib
import os
import pwd
import shutil
import socket
import subprocess
import tempfile
import time
import uuid
from base64 import b64encode
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import pytest

import pinpack
from pinpack import PinpackError
from pinpack.core.settings import Settings
from pinpack.ingest.formats.mail import message
from pinpack.ingest.formats.protocol import Unreadable
from pinpack.ingest.sources import imap
from tests.sources.services import SignIn, configured
from tests.support.builders import counts, files_holding, folder_of, mail

PASSWORD = "open-sésame"
CONFIGURATION = """
base_dir = {home}/run
state_dir = {home}/state
log_path = {home}/log
protocols = imap
listen = 127.0.0.1
{tls}
auth_failure_delay = 0
default_login_user = {user}
default_internal_user = {user}
default_internal_group = {group}
first_valid_uid = 1
mail_location = maildir:{home}/mail/%u:LAYOUT=fs
auth_mechanisms = plain xoauth2
passdb {{
  driver = oauth2
  mechanisms = xoauth2
  args = {home}/oauth
}}
passdb {{
  mechanisms = plain
  driver = static
  args = password={password}
}}
userdb {{
  driver = static
  args = uid={user} gid={group}
}}
service anvil {{
  chroot =
  unix_listener anvil-auth-penalty {{
    mode = 0
  }}
}}
service imap-login {{
  chroot =
  inet_listener imap {{
    port = {port}
  }}
  inet_listener imaps {{
    port = {tls_port}
  }}
}}
"""
OAUTH = "introspection_mode = post\nintrospection_url = {url}/introspect\nusername_attribute = email\n"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def dovecot(*, has_tls):
    program = shutil.which("dovecot", path=os.environ["PATH"] + ":/usr/sbin")
    if not program:
        if os.environ.get("PINPACK_REQUIRE_EXTRAS"):
            pytest.fail("install dovecot-imapd")
        pytest.skip("install dovecot-imapd")
    user = pwd.getpwuid(os.getuid()) if os.getuid() else pwd.getpwnam("nobody")  # Dovecot serves no mail as root.
    with tempfile.TemporaryDirectory(prefix="dovecot-", ignore_cleanup_errors=True) as home, SignIn() as sign_in:
        os.chmod(home, 0o755)
        os.mkdir(f"{home}/mail")
        os.chown(f"{home}/mail", user.pw_uid, user.pw_gid)
        request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout key -out cert -subj /CN=t"
        command = ["openssl", *request.split(), "-addext", "subjectAltName=IP:127.0.0.1"]
        subprocess.run(command, cwd=home, check=True, capture_output=True)
        server = SimpleNamespace(home=home, port=free_port(), tls_port=free_port() if has_tls else 0)
        server.sign_in = sign_in
        Path(home, "oauth").write_text(OAUTH.format(url=sign_in.url))
        tls = f"ssl_cert = <{home}/cert\nssl_key = <{home}/key" if has_tls else "ssl = no"
        names = {"user": user.pw_name, "group": grp.getgrgid(user.pw_gid).gr_name}
        Path(home, "conf").write_text(CONFIGURATION.format(**vars(server), **names, tls=tls, password=PASSWORD))
        with subprocess.Popen([program, "-F", "-c", f"{home}/conf"]) as process:
            try:
                while process.poll() is None:
                    with suppress(OSError), socket.create_connection(("127.0.0.1", server.port)):
                        break
                    time.sleep(0.05)
                assert process.poll() is None, "Dovecot didn't start"
                yield server
            finally:
                process.terminate()


@pytest.fixture(scope="module")
def server():
    yield from dovecot(has_tls=True)


@pytest.fixture(scope="module")
def plain_server():
    yield from dovecot(has_tls=False)


@pytest.fixture(autouse=True)
def _password(monkeypatch):
    monkeypatch.setenv("PINPACK_IMAP_PASSWORD", PASSWORD)


@pytest.fixture
def account(server, monkeypatch):
    """A new user's own mail program, logged in."""
    monkeypatch.setenv("SSL_CERT_FILE", f"{server.home}/cert")
    user = f"{uuid.uuid4().hex[:8]}@example.org"
    with imaplib.IMAP4("127.0.0.1", server.port, timeout=30) as client:
        client.authenticate("PLAIN", lambda challenge: f"\0{user}\0{PASSWORD}".encode())
        client.url = f"imaps://{user}@127.0.0.1:{server.tls_port}"
        client.starttls_url = f"imap://{user}@127.0.0.1:{server.port}"
        yield client


def deliver(account, *words, folder="INBOX", **headers):
    account.create(folder)
    for word in words:
        text = mail(f"About the {word}.", f"{word}@example.org", **headers)
        assert account.append(folder, None, '" 2-Mar-2021 10:00:00 +0100"', text.encode())[0] == "OK"


@contextmanager
def connected(url):
    with closing(imap.Mailbox(imap.parse_url(url, Settings.from_environment().imap_password))) as mailbox:
        mailbox.connect()
        yield mailbox


def stored_words(store):
    return sorted(record.text.split()[-1].rstrip(".") for record in store.records())


def test_only_new_mail_is_fetched_expunged_mail_is_retired_and_nothing_is_marked(store, account, monkeypatch):
    fetched = []
    real_fetch = imap.Mailbox.fetch

    def counting_fetch(mailbox, names):
        fetched.append(len(names))
        return real_fetch(mailbox, names)

    monkeypatch.setattr(imap.Mailbox, "fetch", counting_fetch)
    monkeypatch.setattr(imap, "_SEARCHED_MAILS", 2)
    monkeypatch.setattr(imap, "_BATCH_MAILS", 2)
    deliver(account, "gateway", "ledger", "refunds", Date=None)
    assert counts(store.ingest(account.url, source="work")) == (3, 0, 0, 0)
    assert str(store.get("work/ledger@example.org").time) == "2021-03-02 09:00:00+00:00"

    account.select()
    assert account.search(None, "UNSEEN")[1] == account.search(None, "RECENT")[1] == [b"1 2 3"]
    account.store("2", "+FLAGS", r"\Deleted")
    account.expunge()
    deliver(account, "invoices")
    assert counts(store.ingest(account.url)) == (1, 0, 2, 1)
    assert (stored_words(store), fetched) == (["gateway", "invoices", "refunds"], [3, 1])
    assert files_holding(folder_of(store), PASSWORD.encode()) == []


def test_a_new_uidvalidity_reads_the_folder_again_and_keeps_what_is_still_there(store, account):
    deliver(account, "gateway", "ledger", folder="Work")
    store.ingest(f"{account.url}/Work")
    with connected(f"{account.url}/Work") as mailbox:
        names = list(mailbox.listing())
        mailbox._open_folder("INBOX")  # Dovecot drops a client whose open folder is deleted.
        account.delete("Work")
        deliver(account, "refunds", "gateway", folder="Work")  # The same UIDs, for other mail.
        with pytest.raises(Unreadable, match="renumbered"):
            list(mailbox.fetch(names))
    assert counts(store.ingest(f"{account.url}/Work")) == (1, 0, 1, 1)
    assert stored_words(store) == ["gateway", "refunds"]


def test_all_folders_whatever_their_names(store, account):
    deliver(account, "gateway", folder='"Entw&APw-rfe/R&-D \\"2024\\""')
    deliver(account, "ledger")
    account.create("Empty")
    report = store.ingest(f"{account.starttls_url}/*")
    assert (report.failed, stored_words(store)) == ([], ["gateway", "ledger"])
    with connected(f'{account.url}/Entw%C3%BCrfe/R&D "2024"') as mailbox:
        assert [name.rsplit("/", 2)[::2] for name in mailbox.listing()] == [['Entwürfe/R&D "2024"', "1"]]


def test_folder_names_keep_their_form_in_stored_paths(account):
    deliver(account, "gateway", folder="&U,BTFw-")
    deliver(account, "ledger", folder="007")
    with connected(f"{account.url}/*") as mailbox:
        assert [name.split("/")[0] for name in mailbox.listing()] == ["007", "台北"]


def test_a_server_without_plain_authentication_gets_a_quoted_login(server, monkeypatch):
    sent = []
    monkeypatch.setenv("SSL_CERT_FILE", f"{server.home}/cert")
    monkeypatch.setenv("PINPACK_IMAP_PASSWORD", "sesame")
    monkeypatch.setattr(imap.IMAPClient, "has_capability", lambda client, name: False)
    monkeypatch.setattr(imap.IMAPClient, "login", lambda client, *credentials: sent.append(credentials))
    with connected(f"imaps://corp%5Cann@127.0.0.1:{server.tls_port}"):
        assert sent == [('"corp\\\\ann"', "sesame")]


def test_debug_logs_hold_neither_the_password_nor_the_mail(store, account, caplog):
    deliver(account, "gateway")
    with caplog.at_level("DEBUG"):
        assert store.ingest(account.url).added == 1
    user = imap.parse_url(account.url, PASSWORD).user
    encoded = b64encode(f"\0{user}\0{PASSWORD}".encode()).decode()
    for secret in ("open-s", encoded, "About the gateway"):
        assert secret not in caplog.text


def test_an_oversized_mail_and_one_that_just_went_fail_alone(account, monkeypatch):
    deliver(account, "gateway", "ledger")
    deliver(account, "refunds", X_Padding="x" * 900)
    monkeypatch.setattr(message, "MAX_MAIL_BYTES", 500)
    with connected(account.url) as mailbox:
        names = list(mailbox.listing())
        account.select()
        account.store("1", "+FLAGS", r"\Deleted")
        account.expunge()
        gone, kept, large = map(dict(mailbox.fetch(names)).get, names)
    assert ("no longer" in str(gone), b"ledger" in kept.data, "limit" in str(large)) == (True, True, True)


@pytest.mark.parametrize(
    ("variable", "value", "cause"),
    [("PINPACK_IMAP_PASSWORD", "not-this-one", "logging in"), ("SSL_CERT_FILE", os.devnull, "isn't trusted")],
)
def test_a_server_that_cant_be_read_retires_nothing(store, account, monkeypatch, variable, value, cause):
    deliver(account, "gateway")
    urls = account.url, account.starttls_url
    store.ingest(urls[0])
    monkeypatch.setenv(variable, value)
    for url in urls:
        [(_, reason)] = store.ingest(url).failed
        assert (cause in reason, value in reason, stored_words(store)) == (True, False, ["gateway"])


def test_a_missing_folder_is_named(store, account):
    assert "opening the folder Nowhere failed" in store.ingest(f"{account.url}/Nowhere").failed[0].reason


def test_plain_text_is_for_loopback_only(store, plain_server, monkeypatch):
    url = f"imap://ann@127.0.0.1:{plain_server.port}"
    assert store.ingest(url).failed == []
    assert not imap.is_loopback("192.0.2.1")
    monkeypatch.setattr(imap, "is_loopback", lambda address: False)
    assert "offers no STARTTLS" in store.ingest(url).failed[0].reason


def test_a_silent_server_times_out(store, monkeypatch):
    monkeypatch.setattr(imap, "TIMEOUT_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        assert "no answer in 0.2 s" in store.ingest(f"imap://ann@127.0.0.1:{silent.getsockname()[1]}").failed[0].reason


@pytest.mark.parametrize("form", ["ann:hunter2@{}", "ann:hunter2/x@{}", "ann:12#hunter2@{}"])
def test_a_password_in_the_url_is_refused_and_not_repeated(store, server, form):
    with pytest.raises(PinpackError, match="PINPACK_IMAP_PASSWORD") as refusal:
        store.ingest("imaps://" + form.format(f"127.0.0.1:{server.tls_port}"))
    assert "hunter2" not in str(refusal.value)
    assert files_holding(folder_of(store), b"hunter2") == []


@pytest.mark.parametrize("url", ["imap://localhost", "imap://a:hunter2@localhost", "imap://a@localhost/?pass=hunter2"])
def test_a_malformed_url_is_refused_before_connecting(url):
    with pytest.raises(PinpackError, match="has the form") as refusal:
        imap.parse_url(url, PASSWORD)
    assert "hunter2" not in str(refusal.value)


def test_the_command_needs_the_password_and_can_make_participants_the_readers(cli, account, tmp_path):
    deliver(account, "gateway", To="Bob@example.org")
    assert "PINPACK_IMAP_PASSWORD" in cli("ingest", account.url, status=1, PINPACK_IMAP_PASSWORD="").stderr
    cli("ingest", account.url, "--participants-read", "--no-wait")
    with pinpack.open(tmp_path / "store") as store:
        assert "About the gateway" in store.acting_as("bob@example.org").pack("gateway").text
        assert "About the gateway" not in store.acting_as("eve@example.org").pack("gateway").text


@pytest.mark.parametrize("grant", ["refresh_token_env", "client_secret_env"])
def test_oauth(store, server, account, tmp_path, monkeypatch, grant):
    deliver(account, "harbour")
    deliver(account, "lottery", folder="Junk")
    sign_in = server.sign_in
    sign_in.user = account.url.removeprefix("imaps://").rpartition("@")[0]
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("SECRET", sign_in.new_refresh_token() if grant == "refresh_token_env" else sign_in.client_secret)
    oauth = {"client_id": "pinpack", grant: "SECRET", "token_url": f"{sign_in.url}/token"}
    config = configured(tmp_path, mail={"type": "imap", "url": f"{account.url}/*", "oauth": oauth, "exclude": ["Junk"]})
    assert counts(store.sync_sources(config=config)["mail"]) == (1, 0, 0, 0)

    # The service has replaced the refresh token by now, and no longer takes the one in the variable.
    deliver(account, "lighthouse")
    assert counts(store.sync_sources(config=config)["mail"]) == (1, 0, 1, 0)
    assert stored_words(store) == ["harbour", "lighthouse"]

    sign_in.user = "someone@else.example"
    report = store.sync_sources(config=config)["mail"]
    assert ("with OAuth" in report.error, report.removed) == (True, 0)
    assert not any(files_holding(folder_of(store), token.encode()) for token in sign_in.issued)

"""Small builders that several test modules share."""

import errno
import os
import subprocess
import sys
import tempfile
import textwrap
import threading
from contextlib import contextmanager
from pathlib import Path

import pinpack

PROJECT = Path(__file__).resolve().parents[2]


@contextmanager
def fresh_store(records=()):
    with tempfile.TemporaryDirectory() as folder, pinpack.open(folder) as store:
        store.write_many(records)
        yield store


@contextmanager
def served(store):
    """Run the real server on a thread, at a free port of loopback, and give its URL."""
    # Imported here, since many of the processes that import this module need no server.
    from pinpack.server.listen import listen, server_for
    from tests.support.quick_server import QuickServer

    with listen(store, "127.0.0.1", 0) as listener:
        server = QuickServer(server_for(store).config)
        thread = threading.Thread(target=server.run, args=([listener],))
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread.start()
        try:
            yield url
        finally:
            server.stop()
            thread.join()


def folder_of(store):
    """The store's folder. A store in PostgreSQL has only the folder of its index."""
    location = store.status().location
    return Path(os.environ["PINPACK_INDEX"] if "://" in location else location)


def keys(items):
    return [item.key for item in items]


def counts(report):
    return report.added, report.updated, report.unchanged, report.removed


def put(folder, files):
    """Write files, given as text or bytes by their relative paths, and return the folder."""
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def files_holding(folder, needle):
    return [path for path in folder.rglob("*") if path.is_file() and any(needle in data for data in _written(path))]


def _written(path):
    """The stretches of a file between its holes. The index's files are large, and nearly all hole."""
    with path.open("rb", buffering=0) as file:
        end = 0
        while True:
            try:
                start = file.seek(end, os.SEEK_DATA)
            except OSError as error:
                if error.errno == errno.ENXIO:  # No data follows.
                    return
                raise
            end = file.seek(start, os.SEEK_HOLE)
            yield os.pread(file.fileno(), end - start, start)


def python(script, *arguments, **options):
    """Start a script in a process of its own, with pipes for its input and output."""
    command = [sys.executable, "-u", "-c", textwrap.dedent(script), *map(str, arguments)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, **options)


def git(folder, *arguments, author="Ann Roe", date="2024-05-01T12:00:00Z"):
    """Run git without the user's configuration, so that the same commits get the same hashes."""
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    for role in ("AUTHOR", "COMMITTER"):
        env |= {f"GIT_{role}_NAME": author, f"GIT_{role}_EMAIL": "dev@example.org", f"GIT_{role}_DATE": date}
    command = ["git", "-c", "init.defaultBranch=main", *map(str, arguments)]
    return subprocess.run(command, cwd=folder, env=env, check=True, capture_output=True, text=True).stdout.strip()


def commit(folder, files, message, **who):
    put(folder, files)
    if not (folder / ".git").exists():
        git(folder, "init")
    git(folder, "add", "-A", "-f")
    git(folder, "commit", "--allow-empty", "-m", message, **who)
    return git(folder, "rev-parse", "HEAD")


def mail(body, id="a@example.org", sender="Ann Roe <ann@example.org>", subject="Plans", **headers):
    """The text of a mail. `In_Reply_To=` gives the header In-Reply-To, and an empty value leaves a header out."""
    fields = {"Date": "Wed, 1 May 2024 12:00:00 +0000"}
    fields |= {name.replace("_", "-"): value for name, value in headers.items()}
    fields |= {"From": sender, "Subject": subject, "Message-ID": f"<{id}>" if id else None}
    lines = [f"{name}: {value}\n" for name, value in fields.items() if value]
    return "".join(lines) + f"\n{body}\n"


def mailbox(*mails):
    return "".join(f"From ann@example.org Wed May  1 12:00:00 2024\n{text}\n" for text in mails)

"""Faults, each made for real: they end in a clear error or a recovery, and lose no acknowledged write."""

import io
import itertools
import os
import resource
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import pytest

import pinpack
from pinpack.packer.notices import DEGRADED
from pinpack.retrieval.embedders.minilm import MiniLM
from tests.support.builders import PROJECT, files_holding, folder_of, keys, put, python
from tests.support.faults import NOTES, fill, found, until


class Panic(BaseException):
    """As a library written in Rust raises."""


def failing(error):
    def fail(*_):
        raise error

    return fail


@pytest.mark.parametrize("embed", [failing(RuntimeError("no memory")), failing(Panic()), lambda *_: []])
def test_a_failing_embedder_degrades_packs_until_it_works_again(store, monkeypatch, caplog, embed):
    fill(store)
    snapshot = store.pack("gateway").snapshot
    monkeypatch.setattr("pinpack.retrieval.retriever._MODEL_RETRY_SECONDS", 0.05)
    monkeypatch.setattr("pinpack.retrieval.index.worker._RETRY_SECONDS", 0.05)
    with monkeypatch.context() as broken:
        broken.setattr(MiniLM, "embed_documents", embed)
        broken.setattr(MiniLM, "_embed", failing(RuntimeError("no memory")))
        store.write("The zeppelin landed", key="new")
        with pytest.raises(pinpack.PinpackError, match="No write is lost"):
            store.wait()
        pack = store.pack("zeppelin")
        assert (keys(pack.items), pack.degraded, DEGRADED.text in pack.text) == (["new"], True, True)
        with pytest.raises(pinpack.ModelError):
            store.pack("gateway", snapshot=snapshot)
        assert found(store.doctor()) == [("model", False)]
    assert "Embedding is held up" in caplog.text
    until(lambda: store.status().backlog == 0 and not store.pack("zeppelin").degraded)


@contextmanager
def file_size_limit():
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@contextmanager
def filled(disk, leave_bytes=0):
    with (disk / "filler").open("wb") as filler:
        while True:
            spare = shutil.disk_usage(disk).free - leave_bytes
            if spare <= 0:
                break
            with suppress(OSError):  # The store's own threads take room too.
                os.posix_fallocate(filler.fileno(), os.fstat(filler.fileno()).st_size, min(spare, 2**20))
    try:
        yield
    finally:
        (disk / "filler").unlink()


def live_through_a_full_disk(disk, wiki):
    """In a process of its own, which a limit or a SIGBUS may hit."""
    is_small = os.path.ismount(disk)
    full = (lambda: filled(disk)) if is_small else file_size_limit

    def refused(call, *arguments):
        with pytest.raises(pinpack.StoreError, match="free space"):
            call(*arguments)

    with pinpack.open(disk / "store") as store:
        fill(store)
        store.write("The password is xylophone77", key="secret")
        store.forget("note/0")  # Which empties the logs, so that every write needs new room.
        with full():
            refused(store.write, "The zeppelin landed " * 2000)
            refused(store.ingest, wiki)
            refused(store.pack, "gateway")
            refused(store.forget, "secret")
            refused(store.backup, disk / "copy")
            assert found(store.doctor(repair=False)) == [("ledger", False), ("journal", False)]
            assert store.get("secret").seq == store.position().head_seq
        assert store.ingest(wiki).added == 3
        store.wait()
        assert store.pack("gateway").items
        with full():
            refused(store._local.retriever._retriever._synced.flush)
            with suppress(pinpack.StoreError):
                assert store.search("gateway")
        if is_small:
            with filled(disk, 2_000_000):  # Room for the ledger, and not for the index.
                with pytest.raises(pinpack.StoreError, match="traces of them"):
                    store.forget("secret")
                assert store.pack("gateway").degraded
                pinpack.open(disk / "store").close()
            with pytest.raises(pinpack.NotFound):
                store.forget("secret")
        else:
            assert store.forget("secret") == 1
        assert files_holding(disk / "store", b"xylophone77") == []
        store.write("The zeppelin landed", key="new")
        store.wait()
        text = store.pack("zeppelin gateway").text
        assert store.doctor().findings == []
        with full():
            store.close()
    with pinpack.open(disk / "store") as store:
        assert (store.pack("zeppelin gateway").text, len(store.records())) == (text, len(NOTES) + 3)
        assert store.doctor().findings == []


@pytest.fixture(params=["rlimit", "tmpfs"])
def disk(request, tmp_path):
    folder = tmp_path / "disk"
    folder.mkdir()
    is_mounted = request.param == "tmpfs"
    if is_mounted and subprocess.run(["mount", "-t", "tmpfs", "-o", "size=256m", "tmpfs", folder]).returncode:
        pytest.skip("mounting is not allowed; the same test runs under a file size limit")
    yield folder
    if is_mounted:
        subprocess.run(["umount", folder], check=True)


def test_a_full_disk_refuses_clearly_and_all_works_again_with_room(disk, tmp_path):
    wiki = put(tmp_path / "wiki", {f"{n}.md": f"Page {n} is about refunds. " * 200 for n in range(3)})
    script = """
        import sys, pathlib
        sys.path.insert(0, sys.argv[1])
        from tests.promises.test_faults import live_through_a_full_disk
        live_through_a_full_disk(*map(pathlib.Path, sys.argv[2:]))
    """
    with python(script, PROJECT, disk, wiki, stderr=subprocess.STDOUT) as process:
        output = process.communicate(timeout=120)[0]
    assert process.returncode == 0, output


def test_a_killed_server_loses_and_doubles_no_write(tmp_path):
    def start(port):
        command = [sys.executable, "-m", "pinpack", "serve", "--port", str(port), "--store", tmp_path / "store"]
        server = cleanup.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        cleanup.callback(server.kill)
        return server, server.stdout.readline().split()[-1]

    def write(name):
        for number in itertools.takewhile(lambda _: not stop.is_set(), itertools.count()):
            text = f"{name} wrote {number}"
            acknowledged.append((remote.write(text).seq, text))

    acknowledged, stop = [], threading.Event()
    with ExitStack() as cleanup:
        server, url = start(0)
        remote = cleanup.enter_context(pinpack.open(url))
        remote._backend.retry_seconds = 60
        writers = [cleanup.enter_context(ThreadPoolExecutor(1)).submit(write, name) for name in "abcd"]
        try:
            for kills in range(3):
                goal = len(acknowledged) + 30
                until(lambda goal=goal: len(acknowledged) > goal)
                if kills < 2:
                    server.kill()
                    server.wait()
                    server, _ = start(url.rpartition(":")[2])
        finally:
            stop.set()
        for writer in writers:
            writer.result()
        assert [(record.seq, record.text) for record in remote.records(limit=100_000)] == sorted(acknowledged)
        assert remote.doctor().findings == []


def test_writes_and_openers_go_on_while_forget_waits_for_an_export(store, cli):
    class SlowStream(io.BytesIO):
        def write(self, data):
            if self.tell():  # The first line comes before anything is read.
                begun.set()
                assert resume.wait(60)
            return super().write(data)

    fill(store)
    store.write("The password is xylophone77", key="secret")
    begun, resume = threading.Event(), threading.Event()
    with ThreadPoolExecutor() as pool:
        export = pool.submit(store.export, SlowStream())
        try:
            assert begun.wait(60)
            forget = pool.submit(store.forget, "secret")
            until(lambda: store.position().erasures)
            cli("write", "From another process")
            pool.submit(store.write, "From this one").result(30)
            assert not forget.done()
        finally:
            resume.set()
        assert (export.result().records, forget.result()) == (len(NOTES) + 1, 1)
    assert files_holding(folder_of(store), b"xylophone77") == []

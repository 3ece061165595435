"""Fixtures and settings for all tests."""

import gc
import os
import secrets
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, settings

import pinpack
from pinpack.retrieval.embedders import DEFAULT_MODEL, load_embedder
from tests.support.builders import PROJECT, served
from tests.support.faults import fill
from tests.support.fork_server import fork_server
from tests.support.postgres import binaries, running
from tests.support.remembering_model import RememberingSession

pytest.register_assert_rewrite("tests.support.qdrant")

# Every run draws the same cases, so that a failure can be repeated.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
    phases=[Phase.explicit, Phase.generate, Phase.shrink],
)
settings.load_profile("seeded")

MEMORY_FOLDER = "/dev/shm"
LEAST_FREE_BYTES = 4 * 2**30


def pytest_configure():
    # The arrays are small, and the idle threads of a pool would spin on cores that other tests need.
    for variable in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"):
        os.environ.setdefault(variable, "1")
    os.environ["PINPACK_RESIDENT"] = "0"  # No test leaves a process behind, unless it asks for one.
    _cache_bytecode()
    _keep_temporary_files_in_memory()


def _keep_temporary_files_in_memory():
    """Spare the waits for the disk. The tests kill processes and never the machine, so nothing rests on the disk."""
    if "TMPDIR" in os.environ or not os.access(MEMORY_FOLDER, os.W_OK):
        return
    space = os.statvfs(MEMORY_FOLDER)
    if space.f_bavail * space.f_frsize >= LEAST_FREE_BYTES and not space.f_flag & os.ST_NOEXEC:
        tempfile.tempdir = os.environ["TMPDIR"] = MEMORY_FOLDER


def _cache_bytecode():
    """Cache bytecode even under PYTHONDONTWRITEBYTECODE, which many containers set.

    Otherwise each of the hundreds of processes that the tests start compiles all that it imports. The cache has a
    folder of its own, so the source folders stay as clean as that variable asks.
    """
    if os.environ.pop("PYTHONDONTWRITEBYTECODE", None):
        sys.pycache_prefix = os.environ.setdefault("PYTHONPYCACHEPREFIX", str(PROJECT / ".pytest_cache" / "bytecode"))
        sys.dont_write_bytecode = False


def pytest_collection_finish():
    """Spare the garbage collector from scanning the imported libraries again and again."""
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def _model():
    """Download the model once, so that the processes which tests start find it."""
    model = load_embedder(DEFAULT_MODEL)
    model._session = RememberingSession(model._session)
    return model


@pytest.fixture(autouse=True)
def _remembered_vectors(_model, request):
    """The tests of retrieval check the model itself, so it runs each time that they ask."""
    _model._session.is_on = request.path.parent.name != "retrieval"


@pytest.fixture(scope="session")
def forks(_model):
    with fork_server(dict(os.environ)) as server:
        yield server


def pytest_generate_tests(metafunc):
    """Run a test that is marked `every_backend` on a folder, through a server, and on PostgreSQL."""
    test = metafunc.definition
    if "store" not in metafunc.fixturenames or not test.get_closest_marker("every_backend"):
        return
    backends = ["folder", "http"]
    if not test.get_closest_marker("on_files"):
        backends.append("postgres")
    metafunc.parametrize("store", backends, indirect=True)


@pytest.fixture
def store(request, tmp_path):
    """The owner's handle on an empty store."""
    backend = getattr(request, "param", "folder")
    location = request.getfixturevalue("postgres_url") if backend == "postgres" else tmp_path / "store"
    with pinpack.open(location) as store:
        if backend != "http":
            yield store
            return
        api_key = None
        if request.node.get_closest_marker("with_admin_key"):
            api_key = store.create_key("admin", role="admin").secret
        with served(store) as url, pinpack.open(url, api_key=api_key) as remote:
            yield remote


@pytest.fixture
def closed(tmp_path):
    """The folder of a closed store, and the text of its pack."""
    with pinpack.open(tmp_path / "store") as store:
        return tmp_path / "store", fill(store)


@pytest.fixture(scope="session")
def postgres():
    if not binaries() and not os.environ.get("PINPACK_REQUIRE_EXTRAS"):
        pytest.skip("PostgreSQL's server is not installed")
    with running() as server:
        yield server


@pytest.fixture
def postgres_url(postgres, tmp_path, monkeypatch):
    """The location of a new store, in a schema of its own."""
    monkeypatch.setenv("PINPACK_INDEX", str(tmp_path / "store"))
    return f"{postgres.url}?schema=s{secrets.token_hex(6)}"


@pytest.fixture
def public_data():
    """The folder of the public data sets. CI must have them, or it would pass without checking recall."""
    folder = Path(os.environ.get("PINPACK_DATA", PROJECT.parent / "shared" / "data"))
    if not folder.is_dir():
        message = f"the public data sets are not in {folder}; set PINPACK_DATA to their folder"
        if os.environ.get("CI") == "true":
            pytest.fail(message)
        pytest.skip(message)
    return folder


@pytest.fixture
def cli(tmp_path, forks):
    """Run the real command, in a folder of the test's own."""

    def run(*arguments, status=0, stdin="", **environment):
        environment = os.environ | {"PINPACK_STORE": str(tmp_path / "store")} | environment
        result = forks.run([str(argument) for argument in arguments], tmp_path, environment, stdin)
        assert "Traceback" not in result.stderr, result.stderr
        assert result.returncode == status, result.stderr
        return result

    return run

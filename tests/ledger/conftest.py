"""Fixtures that open the test's store with an API key."""

from contextlib import ExitStack

import pytest

import pinpack


@pytest.fixture
def open_with_secret(store):
    """Open the store again with an API key's secret. The handle is closed after the test."""
    # A store's `location` leaves out the database's user.
    location = store.location.replace("postgresql://", "postgresql://pinpack@")
    with ExitStack() as handles:
        yield lambda secret: handles.enter_context(pinpack.open(location, api_key=secret))


@pytest.fixture
def open_as(store, open_with_secret):
    """Open the store with a new API key. The arguments are those of `create_key`."""

    def open_as(name, **options):
        return open_with_secret(store.create_key(name, **options).secret)

    return open_as


@pytest.fixture
def web(store):
    """An untrusted caller in the group `ops`."""
    return store.with_key(store.create_key("web", groups=["ops"], trust="untrusted").secret)

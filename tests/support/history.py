"""A small repository in which each commit changes known definitions."""

import pytest

from pinpack.ingest.sources import git
from tests.support.builders import commit


def till(tax=7, step=1):
    return (
        f"def add_tax(price):\n    rate = {tax}\n    return price + price * rate / 100\n\n\n"
        f"def round_cents(amount):\n    step = {step}\n    return amount // step * step\n"
    )


def shop(folder):
    """Return the keys of the commits that bring both functions in, change `add_tax`, and change `round_cents`."""
    hashes = [
        commit(folder, {"till.py": till()}, "Open the shop", date="2024-01-01T12:00:00Z"),
        commit(folder, {"till.py": till(19)}, "Follow the ruling on luxury goods", date="2024-02-01T12:00:00Z"),
        commit(folder, {"till.py": till(19, 5)}, "Small coins are withdrawn", date="2024-03-01T12:00:00Z"),
    ]
    return [f"{folder.name}@{each}" for each in hashes]


def ingest_without_definitions(store, folder):
    """Ingest as the first release did."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(git, "_LINKS_VERSION", 0)
        patch.setattr(git, "changed_names", lambda *arguments: set())
        store.ingest(folder)

"""The requests that packs send to Qdrant, and the records that they load, at two sizes of a store.

    python -m tests.retrieval.qdrant_requests /path/to/qdrant/docs/redoc/master/openapi.json 2000 20000

prints the table in docs/qdrant.md, and checks every request against that OpenAPI document. The requests are those that
the client would send over HTTP. Local mode answers them.
"""

import json
import random
import re
import sys
import tempfile
import warnings
from collections import Counter
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

import httpx
import jsonschema
import pytest
from qdrant_client import QdrantClient
from qdrant_client.http.exceptions import UnexpectedResponse

import pinpack
from pinpack.evals.report.tables import table
from pinpack.retrieval.visibility.catalog import Catalog
from tests.support.qdrant import local_qdrant, on_qdrant

START = datetime(2024, 1, 1, tzinfo=UTC)
PACKS = {
    "No filter": {},
    "`since`, half of the records": {"since": START + timedelta(days=180)},
    "`authors`": {"authors": ["Ann Roe"]},
    "`keys`, a third of the records": {"keys": ["billing/**"]},
}
_WORDS = ["gateway", "invoice", "deploy", "rollback", "lunch", "ticket", "cache", "queue", "schema", "backup"]
_CALLS = [
    *("info", "get_collections", "collection_exists", "get_collection", "create_collection", "update_collection"),
    *("delete_collection", "create_payload_index", "create_vector_name", "upsert", "update_vectors", "delete"),
    *("batch_update_points", "retrieve", "scroll", "count", "query_points"),
]


@contextmanager
def recorded_qdrant():
    """A client in local mode, and the list of the HTTP requests that its calls would have been."""
    requests = []
    transport = httpx.MockTransport(lambda request: requests.append(request) or httpx.Response(418))
    remote = QdrantClient(url="http://127.0.0.1:1", transport=transport, check_compatibility=False)
    client = local_qdrant()

    def both(name, method, *arguments, **options):
        with suppress(UnexpectedResponse):
            getattr(remote, name)(*arguments, **options)
        return method(*arguments, **options)

    for name in _CALLS:
        setattr(client, name, partial(both, name, getattr(client, name)))
    with on_qdrant(client):
        yield requests
    remote.close()


def records(count):
    """Half are for another group, a quarter replace an earlier version, and a rule hides a third of the keys."""
    rng = random.Random(0)
    for number in range(count):
        key_number = number - (number % 4 == 3)
        yield {
            "text": " ".join([*rng.choices(_WORDS, k=rng.randint(3, 12)), f"n{number}"]),
            "key": f"{('billing', 'hr', 'ops')[key_number % 3]}/{key_number}",
            "author": rng.choice(["Ann Roe", "Bo Berg", "Cy Diaz"]),
            "thread": f"t{number // 4}",
            "time": START + timedelta(days=360) * (number / count),
            "readers": [("red", "blue")[number // 4 % 2]],
        }


def measure(folder, count, requests):
    """For each of `PACKS`: its requests, the bytes of the largest, and the most records in a catalog."""
    measured = {}
    catalog_sizes = []
    extend = Catalog.extend

    def measured_extend(catalog, *arguments):
        extend(catalog, *arguments)
        catalog_sizes.append(catalog.records.size)

    with pinpack.open(folder) as store, pytest.MonkeyPatch.context() as patch:
        patch.setattr(Catalog, "extend", measured_extend)
        unwritten = list(records(count))
        for start in range(0, len(unwritten), 1000):
            store.write_many(unwritten[start : start + 1000])
        store.set_rules({"rule": [{"key": "hr/*", "readers": ["hr"]}]})
        store.wait()
        store._local.retriever.catch_up()
        for name, filters in PACKS.items():
            first = len(requests)
            catalog_sizes.clear()
            pack = store.acting_as("dee", ["red"]).pack("Why did the gateway deploy fail?", **filters)
            assert pack.items
            assert not pack.degraded
            sizes = [len(request.content) for request in requests[first:]]
            measured[name] = len(sizes), max(sizes), max(catalog_sizes)
    return measured


def check_against(openapi, requests):
    """Raise if a request has a route, a parameter or a body that the document doesn't allow. Count them by route."""
    schemas = _closed(openapi["components"])
    checked = Counter()
    for request in requests:
        method = request.method.lower()
        routes = [path for path in openapi["paths"] if re.fullmatch(re.sub("{.*?}", "[^/]+", path), request.url.path)]
        route = min((path for path in routes if method in openapi["paths"][path]), key=lambda path: path.count("{"))
        operation = openapi["paths"][route][method]
        assert set(request.url.params) <= {parameter["name"] for parameter in operation.get("parameters", ())}
        # Uploads are all alike, and slow to check.
        if request.content and (len(request.content) < 10_000 or checked[method, route] < 3):
            schema = operation["requestBody"]["content"]["application/json"]["schema"]
            jsonschema.Draft7Validator({**schema, "components": schemas}).validate(json.loads(request.content))
        checked[method, route] += 1
    return checked


def _closed(schema):
    """OpenAPI's dialect as JSON Schema, in which a field that the document doesn't name is an error."""
    if isinstance(schema, list):
        return list(map(_closed, schema))
    if not isinstance(schema, dict):
        return schema
    closed = {name: _closed(value) for name, value in schema.items()}
    if "properties" in closed and "oneOf" not in closed and "anyOf" not in closed:
        closed.setdefault("additionalProperties", False)
    if closed.get("nullable") is True:
        return {"anyOf": [closed, {"type": "null"}]} if len(closed) > 1 else {"type": "null"}
    return closed


def main(openapi_file, *counts):
    warnings.simplefilter("ignore", UserWarning)
    rows = [["Pack", "Records", "Requests", "Largest, in bytes", "Records loaded"]]
    with recorded_qdrant() as requests:
        for count in map(int, counts):
            with tempfile.TemporaryDirectory() as folder:
                measured = measure(folder, count, requests)
            rows += [[name, *(f"{number:,}" for number in (count, *sizes))] for name, sizes in measured.items()]
    print(table(rows))
    print(f"The largest request of all has {max(len(request.content) for request in requests):,} bytes.")
    for (method, route), count in check_against(json.loads(Path(openapi_file).read_text()), requests).items():
        print(f"{count:7,} {method.upper()} {route}")


if __name__ == "__main__":
    main(*sys.argv[1:])

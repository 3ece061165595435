"""The server answers 400, and not 500, to values that are well-formed JSON but that no database can hold."""

import json

import httpx

from tests.support.builders import served


def test_values_that_cannot_be_stored_or_decoded_are_bad_requests(store):
    store.write("[" * 5000 + "]" * 5000, key="scratch/r/k")
    done = {"file": {"path": "p", "key": "k", "stamp": "", "records": 2**70}, "reading": "r", "whole": True}
    nothing = {"roots": [], "gone": [], "distrusted": []}
    bad_place = {"path": "\ud800", "root": "", "source": "", "readers": []}
    requests = [
        ("get_scratch", {"key": "k", "run": "r"}),
        ("ingest_apply", {"records": [], "done": [done]}),
        ("ingest_release", nothing | {"rehearsed": {"held": [], "done": [done]}}),
        ("ingest_release", nothing | {"gone": ["\ud800"]}),
        ("ingest_swap_places", {"before": [], "after": [bad_place]}),
    ]
    with served(store) as url, httpx.Client(base_url=url, trust_env=False) as http:
        for call, body in requests:
            assert http.post(f"/v1/{call}", content=json.dumps(body)).status_code == 400, call

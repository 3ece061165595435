"""Checks the answers of `fake_slack` against Slack's description of its Web API, which no package holds.

Give it the path of web-api/slack_web_openapi_v2.json, from https://github.com/slackapi/slack-api-specs.
"""

import json
import sys
from pathlib import Path

import jsonschema

from tests.sources.fake_slack import GENERAL, Slack


def as_json_schema(schema):
    """The description writes a choice of shapes as `items` without a type."""
    if isinstance(schema, list):
        return list(map(as_json_schema, schema))
    if not isinstance(schema, dict):
        return schema
    if "items" in schema and "type" not in schema and "id" not in schema:
        choices = schema["items"]
        return as_json_schema({"anyOf": choices} if isinstance(choices, list) else choices)
    return {name: as_json_schema(value) for name, value in schema.items()}


def check(description):
    slack = Slack()
    slack.url = "https://files.slack.com"
    parent = slack.say(GENERAL, 0, "Why?")
    slack.say(GENERAL, 1, "Because.", parent)
    slack.say(GENERAL, 2, "The plan", files=[slack.file("plan.md", b"# Plan")])
    for method in ("users.list", *(f"conversations.{name}" for name in ("list", "members", "history", "replies"))):
        answer = slack.called(method, {"channel": GENERAL, "ts": parent["ts"]})
        # Only Slack's guide to paging gives these answers a cursor, and an empty one on their last page.
        if method != "conversations.members":
            del answer["response_metadata"]
        schema = description["paths"][f"/{method}"]["get"]["responses"]["200"]["schema"]
        jsonschema.Draft4Validator(as_json_schema(schema | {"definitions": description["definitions"]})).validate(
            answer
        )
        print(f"{method}: as described")


if __name__ == "__main__":
    check(json.loads(Path(sys.argv[1]).read_bytes()))

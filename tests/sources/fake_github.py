"""GitHub's REST API for one repository. Each answer is checked against githubkit's models of the API's description."""

import re
from datetime import UTC, datetime
from functools import cache
from urllib.parse import urlencode

from githubkit_schemas.latest import models

from tests.sources.services import Answer, Service

TOKEN = "token-of-the-github-tests"
OLD = "2024-03-01T10:00:00Z"
PAGE_SIZE = 2
_FILLERS = {"string": "x", "integer": 1, "number": 1, "boolean": False, "array": [], "null": None}


@cache
def _schema(name):
    return getattr(models, name).model_json_schema()


def described(name, values):
    """The values, with every other field that the description requires."""
    schema = _schema(name)
    whole = _completed(values, schema, schema.get("$defs", {}))
    getattr(models, name).model_validate(whole)
    return whole


def _completed(value, schema, definitions):
    if "$ref" in schema:
        return _completed(value, definitions[schema["$ref"].rpartition("/")[2]], definitions)
    if "anyOf" in schema:
        if value is None or (value is ... and {"type": "null"} in schema["anyOf"]):
            return None
        inner = next((option for option in schema["anyOf"] if "$ref" in option), schema["anyOf"][-1])
        return _completed(value, inner, definitions) if value is ... or isinstance(value, dict) else value
    if schema.get("type") == "object" and "properties" in schema:
        given = {} if value is ... else value
        names = [*schema.get("required", ()), *given]
        return {name: _completed(given.get(name, ...), schema["properties"][name], definitions) for name in names}
    if value is not ...:
        return value
    if "enum" in schema or "const" in schema:
        return schema.get("enum", [schema.get("const")])[0]
    return OLD if schema.get("format") == "date-time" else _FILLERS.get(schema.get("type"), {})


def now():
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"


class GitHub(Service):
    web = "https://github.example/acme/shop"

    def __init__(self):
        super().__init__()
        self.is_private = False
        self.collaborators = []
        self.tickets = {}
        self.pulls = {}
        self.comments, self.reviews, self.review_comments, self.releases = [], [], [], []

    @property
    def api(self):
        return f"{self.url}/api/v3/repos/acme/shop"

    def source(self, **more):
        return {"type": "github", "url": self.url, "repository": "acme/shop", "token_env": "GITHUB_TOKEN", **more}

    def issue(self, number, title, body="", **more):
        kind = "pull" if number in self.pulls else "issues"
        post = self._post(f"{kind}/{number}", body)
        self.tickets[number] = post | {"number": number, "title": title, "state": "open", **more}

    def pull(self, number, title, body="", commits=()):
        self.pulls[number] = commits
        self.issue(number, title, body)

    def comment(self, number, body):
        post = self._post(f"issues/{number}#issuecomment-{len(self.calls)}{len(self.comments)}", body)
        self.comments.append(post | {"issue_url": f"{self.api}/issues/{number}"})
        return self.comments[-1]

    def review(self, number, state, body, path, line, remark):
        review_id = len(self.reviews) + 1
        on_pull = {"pull_request_url": f"{self.api}/pulls/{number}"}
        post = {"html_url": f"{self.web}/pull/{number}#pullrequestreview-{review_id}", "user": {"login": "bo"}}
        self.reviews.append(post | on_pull | {"id": review_id, "state": state, "body": body, "submitted_at": OLD})
        place = {"path": path, "line": line, "pull_request_review_id": review_id}
        self.review_comments.append(self._post(f"pull/{number}#discussion_r{review_id}", remark) | on_pull | place)

    def release(self, tag, body, draft=False):
        named = {"id": len(self.releases) + 1, "tag_name": tag, "html_url": f"{self.web}/releases/tag/{tag}"}
        self.releases.append(named | {"body": body, "draft": draft, "published_at": OLD, "author": {"login": "ann"}})

    def _post(self, path, body):
        times = {"created_at": OLD, "updated_at": OLD}
        return {"html_url": f"{self.web}/{path}", "body": body, "user": {"login": "ann"}, **times}

    def _as_issue(self, number):
        count = len(_of(self.comments, number))
        issue = self.tickets[number] | {"comments": count, "repository_url": self.api}
        return described("Issue", issue | ({"pull_request": {}} if number in self.pulls else {}))

    def answer(self, call):
        if call.headers.get("authorization") != f"Bearer {TOKEN}":
            return Answer({"message": f"Bad credentials: {call.headers.get('authorization')}"}, 401)
        path = call.path.removeprefix("/api/v3/repos/acme/shop")
        if not path:
            return Answer(described("FullRepository", {"full_name": "acme/shop", "private": self.is_private}))
        kind, number, part = re.fullmatch(r"/(\w+)(?:/(\d+))?(?:/(\w+))?", path).groups()
        number = number and int(number)
        if number and number not in self.tickets:
            return Answer({"message": "This issue was deleted"}, 410)
        if number and not part:
            return Answer(
                self._as_issue(number) if kind == "issues" else described("PullRequest", self.tickets[number])
            )
        return self._page(call, self._listed(kind, number, part))

    def _listed(self, kind, number, part):
        if (kind, part) == ("issues", None):
            return [self._as_issue(number) for number in sorted(self.tickets)]
        name, entries = {
            ("collaborators", None): ("Collaborator", [{"login": login} for login in self.collaborators]),
            ("releases", None): ("Release", self.releases),
            ("issues", "comments"): ("IssueComment", _of(self.comments, number)),
            ("pulls", "comments"): ("PullRequestReviewComment", _of(self.review_comments, number)),
            ("pulls", "reviews"): ("PullRequestReview", _of(self.reviews, number)),
            ("pulls", "commits"): ("Commit", [{"sha": sha} for sha in self.pulls.get(number, ())]),
        }[kind, part]
        return [described(name, entry) for entry in entries]

    def _page(self, call, entries):
        entries = [entry for entry in entries if entry.get("updated_at", "") >= call.query.get("since", "")]
        page = int(call.query.get("page", 1))
        following = f'<{self.url}{call.path}?{urlencode(call.query | {"page": page + 1})}>; rel="next"'
        headers = {"Link": following} if page * PAGE_SIZE < len(entries) else {}
        return Answer(entries[(page - 1) * PAGE_SIZE : page * PAGE_SIZE], headers=headers)


def _of(entries, number):
    ending = f"/{number}" if number else ""
    return [entry for entry in entries if (entry.get("issue_url") or entry["pull_request_url"]).endswith(ending)]

"""Slack's Web API for one workspace. `python -m tests.sources.slack_description FILE` checks its answers."""

from tests.sources.services import Answer, Service, paged

TOKEN = "token-of-the-slack-tests"
PAGE_SIZE = 3
ANN, BO = "U00000001", "U00000002"
GENERAL, INCIDENTS = "C00000001", "C00000002"
DAY = 86_400
START = 1_700_000_000


def user(user_id, name):
    blank = dict.fromkeys(("avatar_hash", "display_name", "display_name_normalized", "phone", "skype", "title"), "")
    names = {"real_name": name, "real_name_normalized": name, "status_emoji": "", "status_text": "", "fields": None}
    profile = blank | names | {"email": f"{name.split()[0]}@Example.org"}
    flags = {"is_bot": False, "is_app_user": False, "updated": START}
    return {"id": user_id, "name": name.split()[0].lower(), "profile": profile, **flags}


def channel(channel_id, name, is_private):
    kinds = ("archived", "general", "group", "im", "mpim", "org_shared", "shared")
    topic = {"value": "", "creator": "", "last_set": 0}
    flags = {f"is_{kind}": False for kind in kinds} | {"is_channel": True, "is_member": True, "is_private": is_private}
    made = {"created": START, "creator": ANN, "topic": topic, "purpose": topic}
    return {"id": channel_id, "name": name, "name_normalized": name, **flags, **made}


class Slack(Service):
    def __init__(self):
        super().__init__()
        self.users = [user(ANN, "Ann Roe"), user(BO, "Bo Poe")]
        self.channels = [channel(GENERAL, "general", False), channel(INCIDENTS, "incidents", True)]
        self.members = {GENERAL: [ANN, BO], INCIDENTS: [ANN, BO]}
        self.messages = {GENERAL: [], INCIDENTS: []}
        self.files = {}
        self.hidden_before = 0

    def source(self, **more):
        return {"type": "slack", "url": f"{self.url}/api", "token_env": "SLACK_TOKEN", **more}

    def say(self, channel_id, seconds, text, parent=None, **more):
        message = {"type": "message", "user": ANN, "text": text, "ts": f"{START + seconds}.000100", **more}
        if parent:
            parent["thread_ts"] = parent["ts"]
            message |= {"thread_ts": parent["ts"], "parent_user_id": parent["user"]}
        self.messages[channel_id].append(message)
        return message

    def file(self, name, data):
        file_id = f"F{len(self.files) + 1:08}"
        self.files[f"/files/{file_id}"] = data
        return {"id": file_id, "name": name, "size": len(data), "url_private_download": f"{self.url}/files/{file_id}"}

    def with_replies(self, channel_id, message):
        replies = [each["ts"] for each in self.messages[channel_id] if each.get("thread_ts") == message["ts"]][1:]
        return (
            message | {"reply_count": len(replies), "latest_reply": max(replies), "subscribed": False}
            if replies
            else message
        )

    def answer(self, call):
        if call.headers.get("authorization") != f"Bearer {TOKEN}":
            return Answer({"ok": False, "error": "invalid_auth"})
        if call.path in self.files:
            return Answer(self.files[call.path])
        return Answer(self.called(call.path.removeprefix("/api/"), call.query))

    def called(self, method, query):
        channel_id = query.get("channel")
        messages = [self.with_replies(channel_id, message) for message in self.messages.get(channel_id, ())]
        more = {}
        if method == "users.list":
            field, entries, more = "members", self.users, {"cache_ts": START}
        elif method == "conversations.list":
            field, entries = "channels", self.channels
        elif method == "conversations.members":
            field, entries = "members", self.members[channel_id]
        elif method == "conversations.replies":
            field, entries = "messages", [message for message in messages if message.get("thread_ts") == query["ts"]]
        else:
            assert method == "conversations.history"
            in_channel = [message for message in messages if message.get("thread_ts", message["ts"]) == message["ts"]]
            shown = [
                each for each in in_channel if self.hidden_before < float(each["ts"]) < float(query.get("latest", 1e99))
            ]
            field, entries = "messages", sorted(shown, key=lambda message: message["ts"], reverse=True)
            more = {"pin_count": 0, "channel_actions_ts": None, "channel_actions_count": 0}
            more |= {"is_limited": True} if self.hidden_before else {}
        page, cursor = paged(entries, query.get("cursor"), PAGE_SIZE)
        more |= {"has_more": cursor is not None} if field == "messages" else {}
        return {"ok": True, field: page, "response_metadata": {"next_cursor": cursor or ""}, **more}

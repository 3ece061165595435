"""A Slack message as plain text."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from pinpack.ingest.formats.json_files import Object, first_of, moment, name_in, objects
from pinpack.ingest.formats.markup.inline import struck

# Slack writes mentions and links as <target> or <target|label>.
_MARKUP = re.compile(r"<(?P<target>[^<>|\s][^<>|]*)(?:\|(?P<label>[^<>]*))?>")
# Slack strikes out what stands between single tildes, except in code.
_STRUCK = re.compile(r"```.*?```|`[^`\n]*`|(?<![\w~/])~(?=[^\s~/])([^~\n]{0,1000}[^\s~])~(?![\w~])", re.DOTALL)


def text_of(message: Object, names: Mapping[str, str]) -> str:
    """`names` are those of users and channels, by id."""
    typed = message.get("text") or ""
    lines = [_STRUCK.sub(lambda match: struck(match[1]) if match[1] else match[0], typed)]
    for block in objects(message.get("blocks")):
        # A person's rich text repeats the field `text`. For an app's own layout, that field is only the notification.
        if not typed or block.get("type") != "rich_text":
            lines += _block_lines(block)
    lines += [_attachment_text(attachment) for attachment in objects(message.get("attachments"))]
    lines += [_file_text(file) for file in objects(first_of(message, "files", "file"))]
    text = _join_distinct("\n", lines)
    text = _MARKUP.sub(lambda match: _plain_markup(match["target"], match["label"], names), text)
    # Slack escapes only these three characters.
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&").strip()


def _attachment_text(attachment: Object) -> str:
    lines = [attachment.get(name) for name in ("pretext", "title", "text")]
    for field in objects(attachment.get("fields")):
        lines.append(f"{name_in(field, 'title')}: {field.get('value') or ''}")
    lines += _block_lines(attachment.get("blocks"))
    lines += [_file_text(file) for file in objects(attachment.get("files"))]
    body = "\n".join(filter(None, lines)) or attachment.get("fallback")
    if not body:
        return ""
    author = name_in(attachment, "author_name", "author_subname")
    if not author and name_in(attachment, "author_id"):
        author = f"<@{attachment['author_id']}>"
    if not (attachment.get("is_share") or attachment.get("is_msg_unfurl")):
        return f"[attachment by {author}] {body}" if author else f"[attachment] {body}"
    channel = name_in(attachment, "channel_name")
    time = moment(attachment.get("ts"))
    origin = f"by {author or 'someone else'}"
    if channel:
        origin += f" in #{channel}"
    if time:
        origin += f" on {time:%Y-%m-%d}"
    quoted_lines = [f"> {line}" for line in body.split("\n")]
    return "\n".join([f"[shared message {origin}]", *quoted_lines])


def _file_text(file: Object) -> str:
    description = _join_distinct(" - ", [name_in(file, "name"), name_in(file, "title")])
    return f"[file: {description}]" if description else ""


def _join_distinct(separator: str, texts: list[str]) -> str:
    return separator.join(dict.fromkeys(text for text in texts if text))


def _plain_markup(target: str, label: str | None, names: Mapping[str, str]) -> str:
    sign, rest = target[0], target[1:]
    if sign in "@#":
        return sign + (names.get(rest) or label or rest)
    if sign == "!":  # This sign stands for @here, a group or a date.
        return label or "@" + rest.rpartition("^")[2]
    address = target.removeprefix("mailto:").removeprefix("tel:")
    address = address.partition("?t=xox")[0]  # Links to files carry an access token.
    without_scheme = address.partition("://")[2]
    if not label or label in (address, without_scheme):
        return address
    return f"{label} ({address})"


def _block_lines(blocks: Any) -> Iterator[str]:
    for block in objects(blocks):
        if block.get("type") in ("rich_text_section", "rich_text_preformatted", "rich_text_quote"):
            yield "".join(map(_element_markup, objects(block.get("elements"))))
        elif block.get("type") == "rich_text_list":
            for number, line in enumerate(_block_lines(block.get("elements")), int(block.get("offset") or 0) + 1):
                yield f"{number}. {line}" if block.get("style") == "ordered" else f"- {line}"
        elif isinstance(block.get("text"), str):
            yield block["text"]
        elif block.get("type") != "actions":
            for field in ("text", "fields", "elements"):
                yield from _block_lines(block.get(field))


def _element_markup(element: Object) -> str:
    for field, sign in (("user_id", "@"), ("channel_id", "#"), ("url", "")):
        if field in element:
            return f"<{sign}{element[field]}|{name_in(element, 'text')}>"
    text = str(element.get("text", ""))
    return struck(text) if (element.get("style") or {}).get("strike") else text

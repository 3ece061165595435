"""Every format of transcript, message log and trace gives the same turns, and stores each turn once."""

import base64
import json
import os
import random
import tracemalloc
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pinpack.ingest.formats.json_files import first_value
from pinpack.ingest.formats.protocol import SourceFile
from pinpack.ingest.formats.registry import all_readers
from pinpack.ingest.prepare.trimming import HEAD_CHARS, TAIL_CHARS, message_text, tool_text
from tests.support.builders import counts, files_holding, folder_of, fresh_store, put
from tests.support.formats import read

TALK = [
    ("message", "Is the café open?"),
    ("event", "hours day: Monday\n→ 8 to 5"),
    ("message", "Yes, until five."),
]
CALL = {"id": "c1", "type": "function", "function": {"name": "hours", "arguments": '{"day": "Monday"}'}}
CHAT = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Is the café open?"},
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "c1", "content": "8 to 5"},
    {"role": "assistant", "content": "Yes, until five."},
]
ITEMS = [
    {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Is the café open?"}]},
    {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hmm."}]},
    {"type": "function_call", "call_id": "c1", **CALL["function"]},
    {"type": "function_call_output", "call_id": "c1", "output": '{"output": "8 to 5", "metadata": {"exit_code": 0}}'},
    {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Yes, until five."}]},
]
PICTURE = {"type": "image", "source": {"type": "base64", "data": "AAAA"}}
USE = {"type": "tool_use", "id": "c1", "name": "hours", "input": {"day": "Monday"}}
RESULT = {"type": "tool_result", "tool_use_id": "c1", "content": [{"type": "text", "text": "8 to 5"}, PICTURE]}
ANTHROPIC = [
    {"role": "user", "content": [PICTURE, {"type": "text", "text": "Is the café open?"}]},
    {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hmm."}, USE]},
    {"role": "user", "content": [RESULT]},
    {"role": "assistant", "content": [{"type": "text", "text": "Yes, until five."}]},
]
PARTS = [
    {"role": "user", "parts": [{"type": "text", "content": "Is the café open?"}]},
    {
        "role": "assistant",
        "parts": [{"type": "tool_call", "id": "c1", "name": "hours", "arguments": {"day": "Monday"}}],
    },
    {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c1", "response": "8 to 5"}]},
    {"role": "assistant", "parts": [{"type": "reasoning", "content": "Hmm."}, {"type": "text", "content": TALK[2][1]}]},
]


def lines(*values):
    return "".join(json.dumps(value, ensure_ascii=False) + "\n" for value in values)


def claude(message, second=0, **more):
    line = {"parentUuid": None, "isSidechain": False, "sessionId": "s1", "type": message["role"], "message": message}
    return line | {"timestamp": f"2025-03-01T10:00:{second:02}Z"} | more


def codex(kind, payload):
    return {"timestamp": "2025-03-01T10:00:00Z", "type": kind, "payload": payload}


def wrapped(value):
    """The value as OTLP writes it, inside an object that names its type."""
    if isinstance(value, dict):
        return {"kvlistValue": {"values": pairs(value)}}
    if isinstance(value, list):
        return {"arrayValue": {"values": [wrapped(item) for item in value]}}
    return {"stringValue": value}


def pairs(values):
    return [{"key": key, "value": wrapped(value)} for key, value in values.items()]


def span(second, attributes, trace="t1", **more):
    nanos = (1_740_823_200 + second) * 10**9
    times = {"startTimeUnixNano": str(nanos), "endTimeUnixNano": str(nanos + 10**9)}
    return {"traceId": trace, "spanId": f"s{second}", "attributes": pairs(attributes), **times, **more}


def otlp(*spans):
    resource = {"attributes": pairs({"service.name": "desk"})}
    return {"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": list(spans)}]}]}


def request(count, form=json.dumps):
    return {"gen_ai.input.messages": form(PARTS[:count]), "gen_ai.output.messages": form([PARTS[count]])}


def indexed(count):
    found = {}
    for number, message in enumerate(CHAT[: count + 1]):
        prefix = f"gen_ai.prompt.{number}" if number < count else "gen_ai.completion.0"
        found |= {f"{prefix}.{name}": value for name, value in message.items() if isinstance(value, str)}
        if "tool_calls" in message:
            found |= {f"{prefix}.tool_calls.0.{name}": it for name, it in {"id": "c1", **CALL["function"]}.items()}
    return found


def older_events(count):
    asked = [(f"gen_ai.{message['role']}.message", message) for message in CHAT[:count]]
    return [*asked, ("gen_ai.choice", {"finish_reason": "stop", "message": CHAT[count]})]


def span_events(count):
    return [
        {"name": name, "attributes": pairs({"gen_ai.event.content": json.dumps(it)})}
        for name, it in older_events(count)
    ]


def log_records(count):
    records = [{"eventName": name, "spanId": f"s{count}", "body": wrapped(it)} for name, it in older_events(count)]
    return {"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]}


TOOL_SPAN = {
    "gen_ai.tool.name": "hours",
    "gen_ai.tool.call.id": "c1",
    "gen_ai.tool.call.arguments": '{"day":"Monday"}',
    "gen_ai.tool.call.result": "8 to 5",
}
REMINDER = {"role": "user", "content": "<system-reminder>\nMind the list.\n</system-reminder>"}
SETTING = {"type": "message", "role": "user", "content": "<environment_context>\n<cwd>/</cwd></environment_context>"}
FORMS = {
    "chat.json": json.dumps(CHAT, indent=2),
    "chat.jsonl": lines(*CHAT),
    "chat.log.1": lines(*({"timestamp": 1_740_823_200, "message": message} for message in CHAT)),
    "no-ids.json": json.dumps(CHAT).replace('"c1"', "null"),
    "conversations.json": json.dumps([{"messages": CHAT}], indent=1),
    "requests.jsonl": lines(
        *({"request": {"messages": CHAT[:n]}, "response": {"choices": [{"message": CHAT[n]}]}} for n in (2, 4))
    ),
    "in-turn.jsonl": lines(
        *(it for n in (2, 4) for it in ({"messages": CHAT[:n]}, {"choices": [{"message": CHAT[n]}]}))
    ),
    "items.jsonl": lines(*ITEMS),
    "response.json": json.dumps({"model": "m", "input": TALK[0][1], "output": ITEMS[1:]}),
    "anthropic.json": json.dumps({"model": "m", "system": "Be brief. " * 1000, "messages": ANTHROPIC}, indent=2),
    "claude.jsonl": lines(
        {"type": "file-history-snapshot", "snapshot": {}},
        claude(REMINDER),
        claude({"role": "user", "content": "Caveat: ignore these."}, isMeta=True),
        *map(claude, ANTHROPIC),
    ),
    "codex.jsonl": lines(
        codex("session_meta", {"id": "s1", "instructions": "Be brief. " * 1000}),
        codex("event_msg", {"type": "user_message", "message": TALK[0][1]}),
        *(codex("response_item", item) for item in (SETTING, *ITEMS)),
    ),
    "codex-old.jsonl": lines(
        {"id": "s1", "timestamp": "2025-03-01T10:00:00Z", "instructions": None}, {"record_type": "state"}, *ITEMS
    ),
    "codex-sorted.jsonl": lines(
        {"payload": {"base_instructions": "Be brief. " * 1000, "id": "s1"}, "type": "session_meta"},
        *(codex("response_item", item) for item in ITEMS),
    ),
    "spans.json": json.dumps(otlp(span(4, request(3)), span(0, request(1)), span(2, TOOL_SPAN)), indent=1),
    "spans.jsonl": lines(otlp(span(0, request(1, list))), otlp(span(4, request(3, list), trace="t2"))),
    "indexed.json": json.dumps(otlp(span(0, indexed(2)), span(4, indexed(4)))),
    "span-events.json": json.dumps(otlp(*(span(n, {}, events=span_events(n)) for n in (2, 4)))),
    "log-records.jsonl": lines(log_records(2), log_records(4)),
}


def opened(path):
    file = SourceFile(path, path.name, f"s/{path.name}", "s", datetime(2020, 1, 1, tzinfo=UTC))
    return next(reader for reader in all_readers() if reader.accepts(file)), file


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", FORMS)
def test_every_format_gives_the_same_conversation(tmp_path, name, encoding):
    drafts = read(tmp_path, name, FORMS[name].replace("\n", "\r\n").encode(encoding))
    assert [(draft.kind, draft.text) for draft in drafts] == TALK
    assert (len({draft.thread for draft in drafts}), len({draft.key for draft in drafts})) == (1, 3)


def test_repeated_history_keeps_its_first_time(tmp_path):
    assert [draft.time.second for draft in read(tmp_path, "t.jsonl", FORMS["spans.jsonl"])] == [0, 1, 5]


def test_conversations_with_ids_stay_apart_though_they_open_alike(tmp_path):
    spans = (span(n, request(3) | {"gen_ai.conversation.id": f"c{n}"}, trace=f"t{n}") for n in (1, 2))
    assert [draft.thread for draft in read(tmp_path, "t.json", json.dumps(otlp(*spans)))] == ["s/c1"] * 3 + ["s/c2"] * 3


def test_history_is_stored_once_across_files(store, tmp_path):
    traces = put(tmp_path / "t", {f"{n}.json": json.dumps(otlp(span(n, request(n)))) for n in (1, 3)})
    store.ingest(traces)
    text = store.pack("café hours on Monday").text
    assert (text.count("café open"), text.count("8 to 5")) == (1, 1)


def test_a_growing_transcript_adds_only_its_new_turns(store, tmp_path):
    whole = lines(*CHAT, *[{"role": "user", "content": "Thanks"}] * 2)
    log = put(tmp_path, {"chat.jsonl": whole[:-9]}) / "chat.jsonl"
    os.utime(log, (1e9, 1e9))
    report = store.ingest(log)
    assert (counts(report), report.failed) == ((4, 0, 0, 0), [])
    assert [reason for _, reason in report.skipped] == ["line 7: the file ends before this line is whole"]
    log.write_text(whole)
    assert counts(store.ingest(log)) == (1, 0, 4, 0)


def test_a_call_gets_its_result_when_that_is_written(store, tmp_path):
    for count, expected in ((2, (2, 0, 0, 0)), (4, (1, 1, 1, 0))):
        put(tmp_path / "c", {"s.jsonl": lines(*map(claude, ANTHROPIC[:count], range(count)))})
        assert counts(store.ingest(tmp_path / "c")) == expected
    event = store.search("hours Monday", kinds=["event"])[0]
    assert (event.text, event.author, event.time.second) == (TALK[1][1], "claude", 1)


@pytest.mark.parametrize("name", ["chat.jsonl", "claude.jsonl", "codex.jsonl", "spans.jsonl"])
@pytest.mark.parametrize("at", [0, 1])
def test_a_bad_line_fails_alone(tmp_path, name, at):
    content = FORMS[name].splitlines(keepends=True)
    content.insert(at, '{"role": "user", "cont\n')
    parts = read(tmp_path, name, "".join(content))
    assert [part.part for part in parts if not hasattr(part, "text")] == [f"line {at + 1}"]
    assert [(part.kind, part.text) for part in parts if hasattr(part, "text")] == TALK


def test_a_bad_message_or_span_fails_alone(tmp_path):
    failed, *drafts = read(tmp_path, "a.json", json.dumps([{"role": "user", "content": 7}, *CHAT]))
    assert (failed.part, len(drafts)) == ("line 1, message 1", 3)
    cut = span(0, {"gen_ai.input.messages": json.dumps(PARTS)[:50]})
    failed, *drafts = read(tmp_path, "b.json", json.dumps(otlp(cut, span(1, request(3)))))
    assert (failed.part, "limit" in failed.reason, len(drafts)) == ("span s0", True, 3)


@pytest.mark.parametrize(
    "content",
    [
        '{"name": "app", "messages": {"hello": "Hi"}}',
        '[{"role": "user", "name": "Ann"}, {"role": "admin", "content": "all"}]',
        '[{"role": "system", "content": "A template."}]',
        '{"model": "m", "input": "data/"}',
        json.dumps({"model": "m", "tools": ["hammer"] * 2000}),
        '{"text": "Good film", "label": 1}\n{"text": "Bad film", "label": 0}\n',
        '[tool]\nrole = "user"\n',
    ],
    ids=range(7),
)
@pytest.mark.parametrize("name", ["a.json", "a.jsonl"])
def test_ordinary_json_stays_one_text(tmp_path, name, content):
    assert [draft.text for draft in read(tmp_path, name, content)] == [content]


@given(st.recursive(st.text() | st.integers(), lambda it: st.lists(it) | st.dictionaries(st.text(), it)), st.data())
def test_json_that_is_cut_anywhere_shows_its_beginning(value, data):
    text = json.dumps({"first": 1, "rest": value})
    assert first_value(text[: data.draw(st.integers(len('{"first": 1,'), len(text)))])["first"] == 1


def test_long_output_keeps_its_head_and_tail():
    output = "".join(f"line {number}\n" for number in range(5000)).strip()
    assert tool_text(output).startswith("line 0\n")
    assert tool_text(output).endswith("line 4999")
    assert f"[… {len(output) - HEAD_CHARS - TAIL_CHARS:,} characters left out …]" in tool_text(output)


def test_a_cut_leaves_no_half_of_a_secret():
    key = "ghp_" + "aB3x" * 9
    text = tool_text(f"{'.' * (HEAD_CHARS - 20)} {key} {'.' * 900} {key} {'.' * (TAIL_CHARS - 20)}")
    assert ("aB3x" in text, "left out" in text) == (False, True)


def test_base64_goes_and_hashes_stay():
    noise = random.Random(0).randbytes(900)
    assert message_text(f"a data:image/png;base64,AAAA b\n{base64.encodebytes(noise).decode()}c") == (
        "a data:image/png;base64,[base64] b\n[base64]\nc"
    )
    hashes = noise.hex("\n", 32)
    assert message_text(hashes) == hashes


def test_a_pack_is_not_taken_in_again(store, tmp_path):
    with fresh_store({"text": f"Zebra crossing {number} was repainted. " * 30} for number in range(9)) as other:
        pack = other.pack("zebra", budget=4000, min_seq=1)
    as_json = {"items": [item.text for item in pack.items], "text": pack.text, "covered_seq": pack.covered_seq}
    results = [
        ("shell", f"Before.\n{pack.text}After."),
        ("fetch", json.dumps({"context": pack.text, "next": "After."})),
        ("shell", json.dumps(as_json)),
        ("mcp__pinpack__search", pack.items[0].text),
    ]
    messages = [{"role": "user", "content": f"{pack.text}\nWhat now?"}]
    for number, (name, output) in enumerate(results):
        messages.append({"role": "assistant", "content": [USE | {"id": f"c{number}", "name": name}]})
        messages.append({"role": "user", "content": [RESULT | {"tool_use_id": f"c{number}", "content": output}]})
    assert store.ingest(put(tmp_path / "c", {"s.jsonl": lines(*map(claude, messages))})).added == 4
    text = store.pack("anything", min_seq=1).text
    assert (text.count("After."), "What now?" in text) == (2, True)
    assert files_holding(folder_of(store), b"Zebra") == []


def test_a_large_transcript_is_streamed(tmp_path):
    said = (claude({"role": "user", "content": f"Turn {number}"}, padding="x" * 50_000) for number in range(400))
    reader, file = opened(put(tmp_path, {"big.jsonl": lines(*said)}) / "big.jsonl")
    tracemalloc.start()
    try:
        assert sum(1 for _ in reader.read(file)) == 400
        assert tracemalloc.get_traced_memory()[1] < file.path.stat().st_size / 10
    finally:
        tracemalloc.stop()


def test_the_public_transcripts(store, public_data):
    report = store.ingest(public_data / "formats/transcripts")
    assert report.failed == []
    # The skipped file holds only counts of tokens and marks for the end of a turn.
    assert [os.path.basename(path) for path, _ in report.skipped] == ["agent-sessions__codex_050_legacy.jsonl"]
    text = store.pack("anything", budget=20_000, min_seq=1).text
    for words in (
        "how Python decorators work",
        "→ Hello, Alice!",
        "task for security review",
        "Step 3",
        "Found 2 files",
    ):
        assert words in text
    assert (text.count("List the files"), "Do thing" in text) == (1, False)


def test_events_in_a_list_are_refused_and_not_stored_without_their_readers(tmp_path):
    (failed,) = read(tmp_path, "e.jsonl", json.dumps([{"text": "Salaries", "readers": ["hr"]}]))
    assert "must be a mapping" in failed.reason


def test_what_a_subagent_a_timer_or_the_harness_wrote_is_not_the_users(store, tmp_path):
    def claude(text, **fields):
        return {"type": "user", "sessionId": "s", "uuid": text, "message": {"content": text}, **fields}

    def codex(text):
        return {"type": "response_item", "payload": {"type": "message", "role": "user", "content": text}}

    files = {
        "claude.jsonl": [
            claude("Typed", origin={"kind": "human"}, promptSource="typed"),
            claude("<task-notification>Finished</task-notification>"),
            claude("Woken", wakeupSource="loop_wakeup"),
            claude("Nudged", promptSource="system"),
            claude("Delegated", isSidechain=True),
        ],
        "codex.jsonl": [
            {"type": "session_meta", "payload": {"id": "c", "source": "cli"}},
            codex("<skill>\nInstructions\n</skill>"),
            codex("Asked\n<subagent_notification>Reported</subagent_notification>"),
        ],
        "child.jsonl": [
            {"type": "session_meta", "payload": {"id": "d", "source": {"subagent": "review"}}},
            codex("Told"),
        ],
    }
    store.ingest(
        put(
            tmp_path / "logs",
            {name: "".join(json.dumps(line) + "\n" for line in lines) for name, lines in files.items()},
        )
    )
    assert {record.text: record.author for record in store.records()} == {
        "Typed": "user",
        "Finished": "subagent",
        "Woken": "timer",
        "Nudged": "harness",
        "Delegated": "other agent",
        "Asked": "user",
        "Reported": "subagent",
        "Told": "other agent",
    }

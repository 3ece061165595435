"""The inspector in a real browser, and the parts of the API that only it needs."""

import re
from urllib.parse import quote

import httpx
import pytest

import pinpack
from pinpack.core.tokens import count_tokens
from tests.faces.inspector.steps import BROKEN_PDF, card, confirm, enter, pairs, sign_in
from tests.support.builders import files_holding, folder_of, mail, mailbox, put

MARKUP = "<img src=x onerror=alert(1) class=planted><b class=planted>\"'&lt;"
SCRIPT_URL = "javascript:alert(1)"


def test_a_pack_is_explained_as_an_agent_would_get_it(store, page, expect):
    store.write("Keep the gateway fast.", standing=True, source="goals")
    store.write_many(
        {"text": f"The gateway timed out on day {n}, in zone {n * 7}.", "source": "log"} for n in range(40)
    )
    store.write("The gateway timed out for a secret reason.", key="secret", readers=["sécurité"])
    seq = store.write("Lunch is at noon.", run="r1", source="chat").seq
    store.wait()
    store.set_limits(caller="zoë", requests_per_minute=0)
    request = {"query": "why the gateway timed out, the secret reason", "budget": 300, "run": "r1", "min_seq": seq}
    request |= {"exclude_sources": "mail", "exclude_keys": "drafts/**"}
    pack = store.viewing_as("zoë", ["sécurité"]).pack(**request, explain=True)

    page.goto("/")
    enter(page, **request, agent="zoë", groups="other, sécurité")
    expect(page.get_by_role("heading", name=f"{pack.tokens} of 300 tokens")).to_be_visible()
    assert store.audit()[0].request["exclude_keys"] == ["drafts/**"]
    shares = {name: int(count) for name, count in map(str.split, page.locator(".legend h3").all_text_contents())}
    assert list(shares) == ["standing", "pinned", "recalled", "frame", "unused"]
    assert sum(shares.values()) == 300
    assert shares["recalled"] == sum(item.tokens for item in pack.items if item.section == "recalled")
    items = card(page, "In the pack").locator(".item")
    assert items.locator(".stored").all_text_contents() == [item.text for item in pack.items]
    best = next(candidate for candidate in pack.explanation if candidate.key == "secret")
    expect(items.filter(has_text="secret reason")).to_contain_text(f"{max(best.contributions.values()):+.2f}")
    expect(card(page, "Near misses")).to_contain_text("no room in the budget")

    enter(page, groups="")
    expect(page.locator("main")).not_to_contain_text("for a secret reason")
    enter(page, as_of="2001-01-01")
    expect(page.locator(".legend")).not_to_contain_text("recalled")
    page.expected_statuses.append(422)
    enter(page, budget=5)
    expect(page.get_by_role("alert")).to_contain_text("budget")


def test_the_timeline_is_live_and_its_packs_replay_and_compare(store, page, expect):
    ann, bob = store.acting_as("ann"), store.acting_as("bob")
    store.write_many({"text": f"Another run's note {n}.", "run": "other"} for n in range(20))
    page.goto("/#/timeline?run=r1")
    expect(page.get_by_text("Nothing in the run r1 yet")).to_be_visible()
    seq = ann.write("The port is 80.", key="port", run="r1").seq
    first = bob.pack(run="r1", min_seq=seq)
    ann.write("The host is alpha.", key="host", run="r1")
    second = bob.pack(run="r1", min_seq=seq)
    expect(page.locator(".event .agent")).to_have_text(["bob", "ann", "bob", "ann"])

    for box in page.get_by_label("Compare").all():
        box.check()
    page.get_by_role("button", name="Compare two packs").click()
    expect(card(page, "Only in the newer").locator(".stored")).to_have_text(["The host is alpha."])
    expect(card(page, "Only in the older")).to_contain_text("Nothing")
    page.go_back()
    expect(page.locator(".event")).to_have_count(4)  # Replays are not among them.
    page.get_by_role("link", name="Replay").last.click()
    assert page.locator("details .stored").text_content() == first.text
    expect(page.locator(".problem")).to_have_count(0)
    page.go_back()
    expect(page.locator("main")).to_contain_text("The host is alpha.")
    store.forget("host")
    expect(page.locator("main")).not_to_contain_text("The host is alpha.")
    enter(page, id=second.id)
    expect(page.locator(".problem")).to_contain_text("differs from what the agent got")
    expect(card(page, "In the pack").locator(".item .stored")).to_have_text(["The port is 80."])


def test_a_record_shows_its_changes_conflicts_and_links_and_can_be_erased(store, page, expect):
    store.set_rules({"rule": [{"key": "cause", "policy": "contested"}]})
    store.write("The outage began at noon.", key="report")
    store.write("Intro.\nThe cause is DNS, we think.\nEnd.", key="cause", author="ann", derived_from="report")
    store.write("Intro.\nThe cause is disk, we think.\nEnd.", key="cause", author="bob", derived_from="report")
    page.goto("/#/records")
    enter(page, query="cause")
    expect(page).to_have_url(re.compile("query=cause"))
    page.get_by_role("link", name="cause").first.click()
    expect(page.locator("del")).to_have_text(["DNS"])
    expect(page.locator("ins")).to_have_text(["disk"])
    page.get_by_label("Changes to").select_option("Version 1")
    expect(card(page, "Versions")).to_contain_text("The texts are the same.")

    confirm(page, card(page, "Conflicts").locator("li", has_text="by ann"), "Keep this version")
    expect(page.locator("h1")).to_contain_text("current")
    assert "DNS" in store.get("cause").text
    page.locator("svg a", has_text="report").click()
    expect(page.locator("h1")).to_contain_text("report")
    page.get_by_role("button", name="Erase").click()
    page.keyboard.press("Enter")  # The focus is on Cancel.
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert store.get("report")
    confirm(page, page, "Erase")
    expect(page.get_by_text("No records yet")).to_be_visible()
    assert store.records() == []


def test_a_diff_holds_both_texts_whole(page):
    page.goto("/")
    wrong = page.evaluate("""async () => {
        const { diff } = await import("/inspector/diff.js");
        let seed = 1;
        const below = (n) => (seed = seed * 48271 % 2147483647) % n;
        const text = (size) => Array.from({ length: size }, () => ["a", "bé", " ", "\\n", "😀"][below(5)]).join("");
        const pairs = Array.from({ length: 300 }, (_, n) => [text(n ? below(30) : 40000), text(n ? below(30) : 40000)]);
        const without = (node, tag) =>
            [...node.childNodes].map((n) => [tag, "span"].includes(n.localName) ? "" : n.textContent).join("");
        return pairs.filter(([a, b]) => {
            const node = diff(a, b);
            return a !== b && (without(node, "ins") !== a || without(node, "del") !== b);
        });
    }""")
    assert wrong == []


def test_an_admin_reviews_the_store_and_its_quarantine(store, page, expect, tmp_path):
    store.ingest(put(tmp_path / "wiki", {"a.md": "A page.", "broken.pdf": BROKEN_PDF}))
    store.write("The old rule.", key="old")
    secret = store.create_key("root", role="admin").secret
    crawler = store.with_key(store.create_key("crawler", trust="untrusted").secret)
    crawler.write("The new rule.", key="rule", title="Rules", readers=["blue"], time="2031-02-03", replaces="old")
    crawler.write("Spam.", key="spam")
    addresses = []
    page.on("request", lambda request: addresses.append(request.url))
    sign_in(page, secret, "store")
    expect(card(page, "Sources")).to_contain_text("wiki")
    expect(card(page, "Ingest failures")).to_contain_text("broken.pdf")
    row = card(page, "Quarantine").locator("li", has_text="The new rule.")
    shown = pairs(row)
    wanted = {"Key": "rule", "Title": "Rules", "Readers": "blue", "Time": "2031-02-03 00:00 UTC", "Replaces": "old"}
    assert wanted.items() <= shown.items()
    confirm(page, row, "Approve")
    expect(row).to_have_count(0)
    confirm(page, page, "Erase")
    expect(page.get_by_text("Nothing waits")).to_be_visible()
    assert [record.text for record in store.records() if record.author == "crawler"] == ["The new rule."]
    assert secret not in str([addresses, page.url, page.context.storage_state(), page.content()])
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("API key")).to_be_focused()
    assert page.evaluate("sessionStorage.length") == 0


def test_other_keys_are_told_what_needs_an_admin(store, page, expect):
    store.write("For all.", key="open")
    store.write("For the few.", key="closed", readers=["few"])
    secret = store.create_key("ann", role="read").secret
    page.expected_statuses.append(401)
    page.goto("/#/store")
    enter(page, key="wrong")
    expect(page.get_by_role("alert")).to_contain_text("unknown or revoked")
    enter(page, key=secret)
    expect(page.get_by_text("This needs an admin key")).to_be_visible()
    page.get_by_role("link", name="Timeline").click()
    expect(page.locator(".event a")).to_have_text(["open"])
    page.get_by_role("link", name="open").click()
    expect(card(page, "Links")).to_contain_text("No links")
    expect(page.get_by_role("button", name="Erase")).to_have_count(0)
    page.get_by_role("link", name="Try a pack").click()
    expect(page.get_by_label("Query")).to_be_visible()
    expect(page.get_by_label("As this agent")).to_have_count(0)


@pytest.mark.parametrize("planted", [MARKUP, SCRIPT_URL])
def test_stored_text_stays_text_in_every_view(store, page, expect, tmp_path, planted):
    fields = dict.fromkeys(("key", "source", "run", "thread", "title", "url"), planted) | {"readers": ["*", planted]}
    store.set_rules({"rule": [{"key": "*[;)]", "policy": "contested"}]})  # The planted key alone.
    store.ingest(put(tmp_path / "files", {planted + ".pdf": BROKEN_PDF}))
    store.write(planted, key=planted + "2", title=planted, url="https://example.org/" + planted)
    agent = store.acting_as(planted)
    agent.write(f"gateway {planted}", **fields, derived_from=[planted + "2"])
    older = agent.pack(planted, run=planted, min_seq=1)
    store.acting_as(planted + "2").write(f"{planted} \u202e gateway", **fields, derived_from=[planted + "2"])
    newer = agent.pack(planted, run=planted, min_seq=1)
    secret = store.create_key(planted, role="admin").secret
    store.create_space(planted)
    stranger = store.with_key(store.create_key(planted + "3", trust="untrusted").secret)
    stranger.write(planted, **fields | {"key": planted + "3", "readers": [planted]}, replaces=[planted + "2"])

    def check(ready):
        expect(page.locator(ready).first).to_be_visible()
        expect(page.locator("[aria-busy]")).to_have_count(0)
        text = page.locator("main").text_content()
        assert planted in text
        assert "\u202e" not in text
        assert page.locator(".planted").count() == 0
        targets = page.eval_on_selector_all("a", "links => links.map((link) => link.getAttribute('href'))")
        assert all(target.startswith(("#", "https://example.org/")) for target in targets)

    sign_in(page, secret, "pack")
    enter(page, query=f"gateway {planted}", agent=planted)
    check(".item")
    enter(page, missing=planted)
    check(".answer")
    ready_selectors = {
        f"timeline?run={quote(planted)}": ".event .check",
        f"compare?older={older.id}&newer={newer.id}": ".diff",
        f"replay?id={newer.id}": ".item",
        f"records?query={quote(planted)}": ".columns ~ .card li",
        f"records?key={quote(planted)}": "svg a",
        "access": "table",
        "store": ".whole",
    }
    for view, ready in ready_selectors.items():
        page.goto(f"/#/{view}")
        check(ready)
    page.get_by_role("button", name="Approve").click()
    check("dialog")
    page.keyboard.press("Escape")
    page.expected_statuses.append(404)
    page.goto(f"/#/records?key={quote(planted.replace(chr(39), '') + ' is unknown')}")
    expect(page.get_by_role("alert")).to_contain_text(planted[:18])
    assert page.locator(".planted").count() == 0


def test_an_empty_store_works_by_keyboard_in_light_and_dark(page, expect):
    page.goto("/")
    expect(page.get_by_text("Ask what an agent would ask")).to_be_visible()
    page.keyboard.press("Tab")
    expect(page.get_by_role("link", name="Skip to content")).to_be_in_viewport()
    page.keyboard.press("Enter")
    page.keyboard.press("Tab")
    expect(page.get_by_label("Query")).to_be_focused()
    expect(page.get_by_label("Query")).to_have_css("outline-style", "solid")
    page.keyboard.type("anything\n")
    expect(page.get_by_text("Nothing is in this pack")).to_be_visible()
    for view, hint in {"Timeline": "0 items", "Records": "No records yet", "Store": "No sources yet"}.items():
        page.get_by_role("link", name=view).press("Enter")
        expect(page.get_by_text(hint)).to_be_visible()
        expect(page.locator("main")).to_be_focused()
        assert page.eval_on_selector_all("input", "inputs => inputs.every((input) => input.labels.length)")
    for scheme, is_light in (("light", True), ("dark", False)):
        page.emulate_media(color_scheme=scheme)
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        assert (int(re.search(r"\d+", colour)[0]) > 128) == is_light


def test_the_files_need_no_key_and_come_under_a_strict_policy(store, url):
    store.create_key("ann")
    with httpx.Client(base_url=url, trust_env=False) as http:
        for path in ("/", "/inspector/main.js", "/inspector/style.css"):
            policy = http.get(path).raise_for_status().headers["content-security-policy"]
            wanted = {"default-src 'none'", "frame-ancestors 'none'", "require-trusted-types-for 'script'"}
            assert wanted <= set(policy.split("; "))
            assert "unsafe" not in policy
        assert http.get("/inspector/app.py").status_code == 404


@pytest.mark.parametrize("count", [count_tokens, len])
def test_explained_items_and_the_frame_add_up_to_the_pack(store, count):
    store.write("Be brief.", standing=True)
    store.write_many({"text": f"The gateway failed on day {n}.\n", "source": f"s{n % 3}"} for n in range(9))
    pack = store.pack("gateway", min_seq=9, explain=True, tokenizer=count)
    frame = count_tokens(pack.blocks[0].text) + count_tokens(pack.blocks[-1].text)
    scale = count(pack.text) / count_tokens(pack.text)
    assert {item.section for item in pack.items} == {"standing", "pinned", "recalled"}
    rounding = 0 if count is count_tokens else len(pack.items) / 2
    assert sum(item.tokens for item in pack.items) + frame * scale == pytest.approx(pack.tokens, abs=rounding)
    assert {item.tokens for item in store.pack("gateway").items} == {None}


@pytest.mark.parametrize("store", ["folder", "http", "postgres"], indirect=True)
def test_failures_last_until_the_next_ingest_of_their_place(store, tmp_path):
    one, two = (put(tmp_path / name, {"bad.pdf": BROKEN_PDF}) for name in ("wiki", "wiki2"))
    assert store.ingest(one, dry_run=True).failed
    assert store.ingest_failures() == []
    report = store.ingest(one, two)
    store.ingest(two)
    assert sorted((failure.path, failure.reason) for failure in store.ingest_failures()) == report.failed
    (one / "bad.pdf").unlink()
    store.ingest(one, dry_run=True)
    assert len(store.ingest_failures()) == 2
    store.ingest(one)
    assert [failure.place for failure in store.ingest_failures()] == [str(two)]
    with pytest.raises(pinpack.Forbidden):
        store.acting_as("ann").ingest_failures()


@pytest.mark.parametrize("store", ["folder", "postgres"], indirect=True)
def test_erasure_leaves_no_name_in_the_failures(store, tmp_path):
    inbox = put(tmp_path / "mail", {"in.mbox": mailbox(mail("Hello.", id="canary77@example.org"))})
    store.ingest(inbox)
    (record,) = store.records()
    failed = [
        (str(inbox / "in.mbox"), "message 2: canary"),
        ("/b.mbox", f"The key {record.key!r} is taken"),
        ("/c.mbox", "<canary77@example.org>: damaged"),
        ("/d.pdf", "it is \0 damaged"),
    ]
    store.ingest_note_failures(["/"], failed)
    store.forget(record.key)
    assert [failure.path for failure in store.ingest_failures()] == ["/d.pdf"]
    assert files_holding(folder_of(store), b"canary") == []

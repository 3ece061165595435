"""The page says nothing false: of readers, of past packs, of what a step did, or by being out of date."""

import re

import pytest

import pinpack
from pinpack.retrieval.weights import WEIGHTS
from tests.faces.inspector.steps import BROKEN_PDF, card, confirm, enter, pairs, sign_in
from tests.support.builders import put

CONTESTED = {"rule": [{"key": "cause", "policy": "contested"}]}


def test_a_record_shows_its_readers_with_the_rules_applied(store, page, expect):
    store.set_rules({"rule": [{"key": "open", "weight": 2}, {"key": "hr/*", "readers": ["hr"]}]})
    store.write("For all.", key="open")
    store.write("Pay bands.", key="hr/pay")
    store.acting_as("ann", ["hr"]).write("A review.", key="hr/review", readers=["managers"])
    readers = page.locator("dt:text-is('Readers') + dd")
    page.goto("/#/records?key=open")
    expect(readers).to_have_text("everyone")
    page.goto("/#/records?key=hr/pay")
    expect(readers).to_contain_text(re.compile(r"^hr.*\(by rule 2\)$"))
    page.goto("/#/records?key=hr/review")
    expect(readers).to_contain_text(re.compile(r"each of these lists:managers, its author ann.*hr.*by rule 2"))


def test_packs_whose_queries_were_blanked_are_compared_from_the_log(store, page, expect):
    store.write("The gateway timeout is nine seconds.", key="timeout")
    store.write("Invoices are sent monthly.", key="invoices")
    store.write("A question about nothing: configuration.", key="unrelated")
    store.wait()
    older = store.pack("gateway timeout configuration", keys=["timeout"])
    newer = store.pack("invoices configuration", keys=["invoices"])
    store.forget("unrelated")
    page.goto(f"/#/compare?older={older.id}&newer={newer.id}")
    expect(page.locator(".problem")).to_have_text([re.compile("blanked its query")] * 2)
    expect(card(page, "Only in the older")).to_contain_text("nine seconds")
    expect(card(page, "Only in the newer")).to_contain_text("sent monthly")
    expect(page.locator("td[data-label=Items]")).to_have_text(["1", "1"])
    expect(page.locator("main")).not_to_contain_text("The texts are the same")


def test_the_timeline_finds_writes_behind_hundreds_of_others(store, page, expect):
    store.acting_as("ann").write("Ann's only note.")
    store.acting_as("bob").write_many({"text": f"Note {n}.", "readers": ["bob"]} for n in range(320))
    page.goto("/#/timeline?agent=ann")
    expect(page.locator(".event")).to_have_text([re.compile("Ann's only note")])
    page.goto("/#/timeline?agent=bob")
    expect(page.locator(".event")).to_have_count(300)
    expect(page.locator(".event").first).to_contain_text("Note 319.")
    page.goto("about:blank")
    sign_in(page, store.create_key("cy", role="read").secret, "timeline")
    expect(page.locator(".event")).to_have_text([re.compile("Ann's only note")])


def test_an_agent_is_tried_with_the_groups_of_its_key(store, page, expect):
    store.write("The salary bands are secret.", key="bands", readers=["hr"])
    store.wait()
    helper = store.with_key(store.create_key("helper", groups=["hr"]).secret)
    sign_in(page, store.create_key("root", role="admin").secret, "pack")
    enter(page, query="salary bands", agent="helper")
    expect(page.get_by_text("As helper, in the groups hr, as its API key has it.")).to_be_visible()
    assert page.locator("details .stored").text_content() == helper.pack("salary bands", budget=2000).text
    store.create_key("helper", groups=["sales"])
    enter(page, query="salary bands")
    expect(page.get_by_role("alert")).to_contain_text("keys that differ")


def test_an_approved_write_that_loses_is_reported(store, page, expect):
    secret = store.create_key("root", role="admin").secret
    crawler = store.with_key(store.create_key("crawler", trust="untrusted").secret)
    crawler.write("The port is 80.", key="port")
    store.write("The port is 443.", key="port")
    sign_in(page, secret, "store")
    confirm(page, page, "Approve")
    expect(page.get_by_role("alert")).to_contain_text("did not win: a version with a later time was there")
    expect(page.get_by_text("Nothing waits")).to_be_visible()


def test_a_side_that_arrives_meanwhile_is_not_overruled_unseen(store, page, expect):
    store.set_rules(CONTESTED)
    store.write("It was DNS.", key="cause", author="ann")
    store.write("It was the disk.", key="cause", author="bob")
    page.goto("/#/records?key=cause")
    first_side = card(page, "Conflicts").locator("li", has_text="by ann")
    expect(first_side).to_be_visible()
    store.write("It was the certificate.", key="cause", author="cy")
    page.expected_statuses.append(409)
    confirm(page, first_side, "Keep this version")
    expect(page.get_by_role("alert")).to_contain_text("version 3, by cy")
    expect(card(page, "Conflicts")).to_contain_text("It was the certificate.")
    assert store.get("cause").status == "contested"
    confirm(page, first_side, "Keep this version")
    expect(page.locator("h1")).to_contain_text("current")
    assert store.get("cause").text == "It was DNS."


def test_a_replay_takes_the_short_id_and_shows_the_whole_request(store, page, expect):
    store.write("The gateway is slow.", key="slow")
    store.write("The gateway has a secret.", key="secret", readers=["ops"])
    store.wait()
    pack = store.acting_as("ann", ["blue"]).pack("gateway", budget=600, run="r1", exclude_kinds=["mail"])
    page.goto("/#/timeline")
    expect(page.locator(".event").first).to_contain_text(pack.id[:12])
    enter(page, id=pack.id[:12])
    expect(page.get_by_role("heading", name=f"{pack.tokens} of 600 tokens")).to_be_visible()
    wanted = {"Agent": "ann", "Groups": "blue", "Query": "gateway", "run": "r1", "exclude_kinds": '["mail"]'}
    assert wanted.items() <= pairs(card(page, "The request")).items()
    expect(page.locator(".problem")).to_have_count(0)

    enter(page, missing="secret")
    expect(page.locator(".answer")).to_contain_text("limited to ops. The pack was made for ann, in the groups blue.")
    enter(page, missing="slow")
    expect(page.locator(".answer .badge")).to_have_text("in the pack")


def test_a_fact_with_a_title_is_found_by_any_part_of_its_key(store, page, expect):
    store.write("Three at most.", key="billing/retry_limit", title="How often we try")
    store.write("Nothing to do with it.", key="billing/retryXlimit", title="Another")
    page.goto("/#/records")
    for typed in ("billing/retry_limit", "Retry_Lim"):
        enter(page, query=typed)
        expect(page.get_by_label("Words, or a part of a key")).to_have_attribute("value", typed)
        expect(page.locator(".rows a").first).to_have_text("How often we try")
    assert store.search("billing/retry_limit")[0].key == "billing/retry_limit"


def test_items_that_are_not_current_are_marked(store, page, expect):
    store.set_rules(CONTESTED)
    store.write("It was DNS.", key="cause", author="ann")
    store.write("It was the disk.", key="cause", author="bob")
    seq = store.write("The port is 443.", key="port").seq
    store.write("The port is 80.", key="port", time="2001-01-01")
    store.wait()
    page.goto("/")
    enter(page, query="Was it DNS or the disk?", min_seq=seq)
    items = card(page, "In the pack").locator(".item")
    expect(items).to_have_count(4)
    marks = {item.locator(".stored").text_content(): item.locator(".warn").all_inner_texts() for item in items.all()}
    assert marks == {
        "The port is 443.": [],
        "The port is 80.": ["lost"],
        "It was DNS.": ["contested"],
        "It was the disk.": ["contested"],
    }


@pytest.mark.parametrize("source", [None, "wiki"])
def test_a_renamed_folder_takes_its_failures_along(store, page, expect, tmp_path, source):
    old = put(tmp_path / "wiki", {"a.md": "A page.", "broken.pdf": BROKEN_PDF})
    store.ingest(old, put(tmp_path / "other", {"bad.pdf": BROKEN_PDF}))
    new = old.rename(tmp_path / "handbook")
    (new / "broken.pdf").unlink()
    store.ingest(new, source=source)
    page.goto("/#/store")
    expect(card(page, "Ingest failures").locator("td[data-label=Path]")).to_have_text([re.compile("other/bad.pdf")])


def test_views_follow_the_store_or_say_that_it_has_changed(store, page, expect):
    store.write("The port is 80.", key="port")
    store.wait()
    page.goto("/")
    enter(page, query="port")
    expect(card(page, "In the pack")).to_contain_text("The port is 80.")
    store.write("The port is 443.", key="port")
    page.get_by_role("button", name="Refresh").click()
    expect(card(page, "In the pack")).to_contain_text("The port is 443.")

    page.get_by_role("link", name="Records").click()
    expect(page.locator(".rows")).to_contain_text("The port is 443.")
    store.write("The port is 8080.", key="port")
    expect(page.locator(".rows")).to_contain_text("The port is 8080.")
    page.go_back()
    expect(card(page, "In the pack")).to_contain_text("The port is 8080.")
    page.get_by_label("Query").fill("half typed")
    page.get_by_label("Its key or path").fill("por")
    store.forget("port")
    expect(page.get_by_text("Nothing is in this pack")).to_be_visible()
    expect(page.get_by_label("Query")).to_have_value("half typed")
    expect(page.get_by_label("Its key or path")).to_have_value("por")


def test_a_change_that_writes_no_record_is_shown_too(store, page, expect):
    store.create_key("helper")
    sign_in(page, store.create_key("root", role="admin").secret, "access")
    row = card(page, "API keys").locator("tr", has_text="helper")
    expect(row).to_contain_text("in force")
    store.revoke_key("helper")
    expect(row).to_contain_text("revoked")


def test_a_refused_key_brings_up_the_form(store, page, expect):
    store.write("For all.", key="open")
    sign_in(page, store.create_key("ann").secret, "timeline")
    expect(page.get_by_text("For all.")).to_be_visible()
    store.revoke_key("ann")
    expect(page.get_by_role("alert")).to_contain_text("unknown or revoked")
    expect(page.get_by_text("For all.")).to_have_count(0)
    enter(page, key=store.create_key("bob").secret)
    expect(page.get_by_text("For all.")).to_be_visible()


def test_every_link_of_a_quarantined_write_leads_somewhere(store, page, expect):
    store.write("The old rule.", key="rule")
    secret = store.create_key("root", role="admin").secret
    crawler = store.with_key(store.create_key("crawler", trust="untrusted").secret)
    note = crawler.write("A note without a key.")
    crawler.write("The new rule.", key="rule")
    pack = crawler.pack(min_seq=note.seq)
    sign_in(page, secret, f"replay?id={pack.id}")
    card(page, "In the pack").get_by_role("link").first.click()
    expect(card(page, "Quarantine").locator("li")).to_have_count(2)
    expect(card(page, "Quarantine").get_by_role("link")).to_have_text(["rule"])
    card(page, "Quarantine").get_by_role("link").click()
    expect(page.locator(".card.record .stored")).to_have_text("The old rule.")


def test_going_back_closes_a_dialog(store, page, expect):
    store.write("Keep me.", key="kept")
    page.goto("/#/records")
    page.get_by_role("link", name="kept").click()
    page.get_by_role("button", name="Erase").click()
    page.go_back()
    expect(page.get_by_role("heading", name="Records")).to_be_visible()
    expect(page.get_by_role("dialog")).to_have_count(0)


def test_a_diff_keeps_words_apart_and_phrases_together(store, page, expect):
    store.write("We ship on Monday morning.", key="plan")
    store.write("We ship next Friday morning.", key="plan")
    page.goto("/#/records?key=plan")
    expect(page.locator(".diff")).to_have_text("We ship on Monday next Friday morning.")
    expect(page.locator("del, ins")).to_have_text(["on Monday", "next Friday"])


def test_every_signal_and_every_cause_is_put_in_words(store, page, expect):
    store.write_many({"text": f"The gateway failed {n} times.", "thread": "t"} for n in range(5))
    store.wait()
    page.goto("/")
    enter(page, query="gateway failed")
    expect(card(page, "What the signals mean")).to_contain_text("best record of its discussion")
    shown = set(page.locator(".signal > :first-child").all_text_contents())
    assert shown <= set(pairs(card(page, "What the signals mean")))
    explained = page.evaluate("async () => Object.keys((await import('/inspector/signals.js')).MEANINGS)")
    assert {name for way in WEIGHTS.values() for name in way} <= set(explained)
    script = page.request.get("/inspector/why_not.js").text()
    assert [cause for cause in pinpack.Cause if f" {cause}: " not in script] == []


def test_rules_keys_sources_and_spaces_are_shown(store, page, expect, tmp_path):
    config = '[sources.wiki]\ntype = "folder"\npath = "wiki"\n[sources.gone]\ntype = "folder"\npath = "missing"\n'
    put(tmp_path / "project", {"wiki/a.md": "A page.", "pinpack.toml": config})
    store.sync_sources(config=tmp_path / "project/pinpack.toml")
    store.set_rules({"rule": [{"source": "wiki", "weight": 2}, {"key": "hr/*", "readers": ["hr"]}]})
    store.space("acme").write("Acme's own note.")
    store.create_key("helper", groups=["hr"])
    secret = store.create_key("root", role="admin").secret
    sign_in(page, secret, "store")
    expect(card(page, "Sync").locator("tr", has_text="wiki")).to_contain_text("in sync")
    expect(card(page, "Sync").locator("tr", has_text="gone")).to_contain_text(re.compile("failing since.*missing"))

    page.get_by_role("link", name="Access").click()
    rules = card(page, "Rules").locator("tbody tr")
    expect(rules).to_have_text(["1source: wikiweight: 2", "2key: hr/*matches no recordreaders: hr"])
    expect(card(page, "API keys").locator("tr", has_text="helper")).to_contain_text("hr")
    assert secret not in page.content()
    card(page, "Spaces").get_by_role("button", name="Open").click()
    expect(page.get_by_text("No rules")).to_be_visible()
    page.get_by_role("link", name="Records").click()
    expect(page.locator(".rows li")).to_have_text([re.compile("Acme's own note.")])
    page.get_by_role("button", name="Leave space").click()
    expect(page.locator(".rows li")).to_have_text([re.compile("A page.")])


def test_tables_can_be_read_on_a_phone(store, page, expect, tmp_path):
    store.set_rules(CONTESTED)
    store.ingest(put(tmp_path / "wiki", {"a.md": "A page.", "broken.pdf": BROKEN_PDF}))
    store.write("It was DNS.", key="cause", author="release-manager")
    store.write("It was the disk.", key="cause", author="bob")
    older, newer = store.pack("DNS"), store.pack("page")
    page.set_viewport_size({"width": 360, "height": 740})
    sign_in(page, store.create_key("root", role="admin").secret, "pack")
    for view in ("records?key=cause", "store", "access", f"compare?older={older.id}&newer={newer.id}"):
        page.goto(f"/#/{view}")
        expect(page.locator("[aria-busy]")).to_have_count(0)
        expect(page.locator("td").first).to_be_visible()
        boxes = page.eval_on_selector_all("td > div:not(:empty)", "all => all.map((n) => n.getBoundingClientRect())")
        assert all(box["width"] > 150 and box["right"] <= 360 for box in boxes), view
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, view

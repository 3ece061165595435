"""Packs and searches of a repository: what is asked for comes first, whole, and little else."""

import pytest

import pinpack
from tests.support.builders import commit, fresh_store, keys, put
from tests.support.shop import BILLING, RETRY, make_shop


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    with pinpack.open(folder / "store") as store:
        store.ingest(make_shop(folder / "shop"), source="r")
        store.wait()
        yield store


def best(pack):
    return max(pack.items, key=lambda item: item.score)


def without_vectors(store, query):
    head, _, *rest = store.pack().snapshot.split("-")
    return store.pack(query, snapshot="-".join([head, "0", *rest]))


@pytest.mark.parametrize(
    ("query", "key"),
    [
        ("with_backoff", "r/shop/retry.py"),
        ("how does the backoff wait after each failure", "r/shop/retry.py"),
        ("Which tests cover the backoff?", "r/tests/test_retry.py"),
        ("Show the vendored with_backoff", "r/vendor/other/retry.py"),
        ("How do I install it?", "r/README.md"),
        ("shipping", "r/shop/shipping.py"),
        ("Which release added couriers?", "r/CHANGELOG.md"),
    ],
)
def test_the_kind_of_file_that_is_asked_for_comes_first_also_before_the_vectors_exist(shop, query, key):
    assert shop.search(query)[0].key == key
    assert best(without_vectors(shop, query)).key == key


def test_a_named_function_comes_whole_with_its_lines_and_without_an_author(shop):
    pack = shop.pack("Show me the compute_total function", budget=2000)
    start = BILLING.index("def compute_total")
    end = BILLING.index("\n\n\ndef charge_card")
    assert (best(pack).text, best(pack).locator) == (BILLING[start:end], "compute_total, lines 12-95")
    assert "Ann Roe" not in pack.text


def test_a_function_that_does_not_fit_comes_as_an_outline(shop):
    pack = shop.pack("Where does compute_total round?", budget=300)
    assert best(pack).text.startswith("def compute_total(order):")
    assert best(pack).text.endswith("    return round(total, 2)")
    assert "… lines" in best(pack).text


def test_callers_are_the_calls_and_not_the_definition(shop):
    text = shop.pack("Who calls with_backoff?").text
    assert "with_backoff(lambda: gateway.charge" in text
    assert "with_backoff(lambda: courier.book" in text
    assert best(shop.pack("Who calls with_backoff?")).key != "r/shop/retry.py"


def test_a_release_comes_with_all_its_sections_and_no_other(shop):
    text = shop.pack("What changed in 1.2.0?").text
    assert "Couriers can be booked" in text
    assert "Totals are rounded" in text
    assert "charged again" not in text
    assert "Couriers can be booked" in best(shop.pack("What is in the latest release?")).text


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("What are the latest commits?", "Write down the releases"),
        ("What was the first commit?", "Start the shop"),
        ("Who last changed shop/retry.py?", "Survive a slow gateway"),
        ("Show me the last 2 commits on the main branch", "Write down the releases"),
        ("latest commits by Bo Lind", "Survive a slow gateway"),
    ],
)
def test_the_latest_and_the_first_go_by_time(shop, query, message):
    assert best(shop.pack(query)).text.startswith(message)


@pytest.mark.parametrize(
    "trace",
    [
        'Traceback (most recent call last):\n  File "/srv/app/main.py", line 4, in run\n    buy()\n'
        '  File "/srv/lib/shop/shipping.py", line 5, in book_courier\n    ...\nKeyError: 0',
        "Error: undefined\n    at book_courier (/srv/lib/shop/shipping.py:5:11)\n    at run (/srv/app/main.js:4:3)",
        "panic: index out of range\n\nmain.run()\n\t/srv/lib/shop/shipping.py:5 +0x1d",
    ],
)
def test_a_stack_trace_leads_to_its_frame(shop, trace):
    assert best(shop.pack(trace)).locator.startswith("book_courier")


def test_the_message_in_a_long_report_is_not_drowned(shop):
    chatter = "We love the shop, and book a courier for every parcel with tracking. " * 6
    report = f"Crash with free gifts\n\n{chatter}\n\nValueError: an order must cost something, from `charge_card`"
    assert best(shop.pack(report)).locator.startswith("charge_card")


def test_a_larger_budget_keeps_every_line_of_the_best_hit_and_every_leading_file(shop):
    query = "How is the total of an order computed and charged?"
    earlier_lines = set()
    earlier_keys = set()
    for budget in (*range(160, 500, 25), *range(500, 2600, 110)):
        pack = shop.pack(query, budget=budget)
        lines = {line for line in best(pack).text.split("\n") if "…" not in line}
        assert lines >= earlier_lines, budget
        assert set(keys(pack.items)) >= earlier_keys, budget
        earlier_lines = lines
        earlier_keys = set(keys(sorted(pack.items, key=lambda item: -item.score)[:3]))


def test_a_follow_up_brings_the_rest_of_an_outline_and_then_nothing(shop):
    first = shop.pack("Where does compute_total round?", budget=300)
    second = shop.pack("Show me the compute_total function", after=first.id)
    assert "…" not in best(second).text
    assert shop.pack("Show me the compute_total function", after=second.id).items == []


@pytest.mark.parametrize("query", ["thanks, that works!", "ok, go ahead", "Great job", "good, carry on"])
def test_small_talk_recalls_nothing(shop, query):
    pack = shop.pack(query)
    assert (pack.items, [notice.kind for notice in pack.notices]) == ([], ["nothing_relevant"])


def test_a_question_about_what_is_not_there_names_the_missing_words_and_stays_short(shop):
    pack = shop.pack("Where is the Kerberos ticket of an order renewed?")
    assert pack.tokens <= 400
    assert '"Kerberos"' in next(notice.text for notice in pack.notices if notice.kind == "missing_words")
    assert '"order"' not in pack.text.partition("== Notice")[2]


@pytest.mark.parametrize(
    ("query", "is_doubted"),
    [
        ("Which bugs did Northwind report?", True),
        ("Find the invoice bugs that Northwind reported and engineers resolved in spring", False),
    ],
)
def test_among_messages_a_missing_name_cuts_the_pack_only_if_it_is_much_of_the_question(query, is_doubted):
    with fresh_store() as store:
        store.write("Customer 17 reported a bug: the totals are off by a cent.")
        store.write("Our engineers resolved it.")
        store.write("The spring release prints a new invoice.")
        store.wait()
        assert ("weak_matches" in [notice.kind for notice in store.pack(query).notices]) == is_doubted


@pytest.mark.parametrize(
    "query", ["with_backoff", "Who calls with_backoff?", "retry", "Is the Kerberos backoff renewed?", "latest commits"]
)
def test_unreadable_files_change_no_byte(tmp_path, query):
    hidden = {"shop/kerberos_retry.py": RETRY + "\n\ndef renew():\n    with_backoff(kerberos)\n", "retry.py": RETRY}
    folder = make_shop(tmp_path / "shop")
    texts = []
    for has_hidden in (False, True):
        with fresh_store() as store:
            if has_hidden:
                store.ingest(put(tmp_path / "hidden", hidden), source="r", readers=["staff"])
            store.ingest(folder, source="r")
            store.wait()
            texts.append(store.acting_as("guest").pack(query).text)
    assert texts[0] == texts[1]


def test_a_generated_file_stands_behind_the_one_that_people_wrote(tmp_path):
    generated = "# Code generated by a tool. DO NOT EDIT.\n" + RETRY + RETRY.replace("with_", "more_")
    with fresh_store() as store:
        store.ingest(put(tmp_path / "app", {"backoff.py": generated, "util.py": RETRY}), source="r")
        assert keys(store.search("wait twice as long after a failure")) == ["r/util.py", "r/backoff.py"]


@pytest.mark.parametrize("asked_about", ["shipping.py", "book_courier"])
def test_a_filter_on_commits_still_finds_those_of_a_file_or_a_definition(shop, asked_about):
    assert best(shop.pack(f"Who last changed {asked_about}?", kinds=["commit"])).text.startswith("Send parcels")


def test_a_namesake_in_another_repository_lends_no_commits(tmp_path):
    other = tmp_path / "other"
    commit(other, {"x/net.py": RETRY}, "Add the network", author="Zed Other", date="2025-01-05T10:00:00Z")
    (other / "x/net.py").unlink()
    commit(other, {"x/main.py": "print(1)\n"}, "Drop the network", author="Zed Other", date="2025-02-05T10:00:00Z")
    with fresh_store() as store:
        store.ingest(make_shop(tmp_path / "shop"), other)
        assert "Zed Other (linked" not in store.pack("Who last changed with_backoff?").text


def test_equal_methods_of_two_classes_both_come_and_a_name_is_no_small_talk(tmp_path):
    filler = "".join(f"    def step_{number}(self):\n        return {number}\n\n" for number in range(30))
    method = "    def proceed(self):\n        return self.chain.next()\n"
    code = f"class Reader:\n{filler}{method}\n\nclass Writer:\n{filler}{method}"
    with fresh_store() as store:
        store.ingest(put(tmp_path / "app", {"chain.py": code}))
        locators = {item.locator.partition(",")[0] for item in store.pack("proceed").items}
    assert {"Reader.proceed", "Writer.proceed"} <= locators

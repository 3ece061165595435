"""Words as people type them, and other languages than English."""

from itertools import product

import pytest

from pinpack.retrieval.text.languages import language_of
from pinpack.retrieval.text.terms import document_vector, matches_in, query_vector
from tests.support.builders import keys

NOTES = {
    "german": (
        ["Anna hat", "Der Chef hat", "Die Kollegin hat"],
        ["den Bericht geschickt.", "die Rechnung bezahlt.", "den Vertrag geprüft.", "einen Raum gebucht."],
    ),
    "russian": (["Анна", "Ольга", "Вера"], ["отправила отчёт.", "закрыла заявку.", "оплатила счёт.", "ушла домой."]),
    "chinese": (["小王", "小李", "经理"], ["写完了报告。", "付清了账单。", "签好了合同。", "订好了房间。"]),
}


def notes_in(language):
    return [{"text": " ".join(parts)} for parts in product(*NOTES[language])]


@pytest.mark.parametrize(
    ("typed", "written"),
    [
        ("prices in the US", "Shipped to the US."),
        ("the US", "The U.S. office"),
        ("ask IT", "IT lent it."),
        ("Who is Will?", "Will has it."),
        ("Soren", "Søren"),
        ("Lukasz", "Łukasz"),
        ("Mueller", "Müller"),
        ("Muller", "Müller"),
        ("strasse", "Straße"),
        ("48250", "48,250.00 euros"),
        ("48,250", "48250 euros"),
        ("48250", "48.250 Euro"),
        ("48250", "48 250 euros"),
        ("1200000", "12,00,000 rupees"),
        ("狗", "邻居的狗很吵"),
        ("किताब", "मेरी किताबें यहाँ हैं"),
        ("договор", "Копия договора у юриста"),
        ("елка", "Ёлки привезли"),
    ],
)
def test_what_is_typed_meets_what_was_written(typed, written):
    terms = query_vector(typed)
    shared = terms.keys() & document_vector(written).keys()
    assert shared
    assert {term for _, term in matches_in(written, terms, typed)} == shared


@pytest.mark.parametrize(
    ("typed", "written"),
    [
        ("Tell us", "The US office"),
        ("Will it rain?", "Ask Will."),
        ("ask IT", "it broke"),
        ("काम", "कीमत कम है"),
    ],
)
def test_what_only_looks_alike_does_not(typed, written):
    assert not query_vector(typed).keys() & document_vector(written).keys()


@pytest.mark.parametrize(
    ("text", "language"),
    [
        ("Where is the key?", "english"),
        ("Wo ist der Schlüssel?", "german"),
        ("Où est la clé ?", "french"),
        ("Где ключ?", "other"),
        ("Núi Everest cao bao nhiêu?", "other"),
        ("Rio de Janeiro", None),
        ("retry backoff", None),
    ],
)
def test_a_texts_language(text, language):
    assert language_of(text) == language


@pytest.mark.parametrize(
    ("language", "note", "queries", "off_topic"),
    [
        (
            "german",
            "Die Schlüssel des Lagers sind bei den Wachleuten.",
            [
                "Wer hat den Schlüssel für das Lager?",
                "Wachleute",
                "Weiß jemand bitte zufällig, wo ich den Schlüssel finde?",
            ],
            ["Wie backe ich einen Apfelkuchen?", "Apfelkuchen Rezept", "Was ist Photosynthese?"],
        ),
        ("russian", "Ключ от гаража у соседа.", ["Где ключи от гаража?", "гараж"], ["Как испечь пирог?"]),
        (
            "chinese",
            "邻居的狗晚上很吵。",
            ["谁的狗很吵？", "狗", "请问一下我应该去哪里才能看到那只狗呢？"],
            ["苹果派怎么做？"],
        ),
    ],
)
def test_notes_that_the_model_cannot_read_are_found_by_their_words_alone(store, language, note, queries, off_topic):
    store.write_many([*notes_in(language), {"text": note, "key": "1"}])
    store.wait()
    for query in queries:
        pack = store.pack(query)
        assert keys(pack.items) == ["1"]
        assert not pack.notices
    for query in off_topic:
        pack = store.pack(query)
        assert not pack.items
        assert pack.notices[0].kind == "nothing_relevant"

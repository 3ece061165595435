"""From signals to scores: the model's odds, then links, repeats, freshness and the rules' weights."""

from dataclasses import dataclass

import numpy as np

from pinpack.core.times import DAY_MICROS
from pinpack.retrieval.query import PASSAGE_KINDS, Hit, Query
from pinpack.retrieval.ranking.code_search import CodeMatches
from pinpack.retrieval.ranking.code_signals import code_signals
from pinpack.retrieval.ranking.follow_links import Pull, pulled_by
from pinpack.retrieval.ranking.history import history_pulls
from pinpack.retrieval.ranking.searcher import Searcher
from pinpack.retrieval.ranking.second_hop import second_hop
from pinpack.retrieval.ranking.signals import Matches, candidates_of, title_words
from pinpack.retrieval.ranking.timeline import timeline_pulls
from pinpack.retrieval.text.code_query import is_long
from pinpack.retrieval.text.intent import Intent
from pinpack.retrieval.text.parse_query import ParsedQuery
from pinpack.retrieval.visibility.columns import Floats, Ints, Mask, is_among
from pinpack.retrieval.visibility.view import View
from pinpack.retrieval.weights import ODDS_POWER, REPOSITORY, STRETCH, RankingConfig, Weights

_SCRAP_TOKENS = 24
_LEAST_OWN_WORDS = 0.15
_LEAST_OWN_MEANING = 0.08
_QUOTE_MOST_BEHIND = 1.0
# Links are followed from this many of the best candidates, if their log odds are within this much of the best.
_SEEDS = 3
_SEED_MOST_BEHIND = 1.5
# A linked record bears on the query if its own log odds are within this much of the best.
_MATCH_MOST_BEHIND = 5.0
# Age can take this much from a score: enough to decide between like candidates, too little to bury an exact answer.
_FRESHNESS_AT_STAKE = 0.1
_HITS_PER_DEPTH = 3
_TERMS_OF_A_QUESTION = 12


@dataclass(frozen=True, slots=True)
class Scored:
    """Every candidate with its score and that score's parts. The arrays run over `slots`."""

    slots: Ints
    scores: Floats
    is_kept: Mask
    signals: dict[str, Floats]
    shares: Floats
    """For each way of being evidence, a row with its share of each candidate's odds."""
    pull_gain: Floats
    repeat_loss: Floats
    """This and `pull_gain` are in log odds."""
    freshness: Floats
    rule_weight: Floats
    pulls: dict[int, Pull]
    """What led to a slot, where time or a link did."""

    def hits_at(self, view: View, places: Ints) -> list[Hit]:
        slots = self.slots[places]
        seqs = view.catalog.records["seq"]
        links = {slot: (int(seqs[pull.via_record]), pull.via) for slot, pull in self.pulls.items() if pull.via}
        columns = (
            view.of_records("seq", slots).tolist(),
            view.of_chunks("position", slots).tolist(),
            view.of_chunks("tokens", slots).tolist(),
            self.scores[places].tolist(),
            map(links.get, slots.tolist()),
            view.catalog.is_of_kind(view.record[slots], PASSAGE_KINDS).tolist(),
            _has_author(view, slots).tolist(),
            _is_of_a_repository(view, view.record[slots]).tolist(),
        )
        return list(map(Hit._make, zip(*columns, strict=True)))


def score(searcher: Searcher, parsed: ParsedQuery, matches: Matches, code: CodeMatches | None) -> Scored:
    view = searcher.view
    query = searcher.query
    config = query.ranking
    slots, signals, is_relevant, burst = candidates_of(view, parsed, matches, config)
    signals["title_words"] = title_words(searcher, parsed, slots, signals)
    is_code = np.zeros(len(slots), bool)
    if code and view.repositories:
        signals |= code_signals(searcher, view.repositories, parsed, code, slots, signals)
        is_code = signals["in_repository"] > 0
        is_relevant |= is_code
    own_odds, shares = _log_odds(signals, config.weights, is_code, burst)
    own_odds -= own_odds[is_relevant].max(initial=own_odds.min(initial=0))
    own_odds *= _certainty(parsed, config)
    is_match = is_relevant & (own_odds > -config.most_behind) & matches.on_topic

    # A chunk that is reached only by time or by a link joins the candidates at the end, with no signal of its own.
    pulls = _pulls(searcher, parsed, slots[is_match], own_odds[is_match])
    pulled = np.array(sorted(pulls), np.intp)
    added = pulled[~is_among(pulled, slots)]
    if len(added):
        slots = np.append(slots, added)
        is_match = np.append(is_match, np.zeros(len(added), bool))
        own_odds = np.append(own_odds, np.full(len(added), -config.most_behind))
        shares = np.pad(shares, ((0, 0), (0, len(added))))
        signals = {name: np.append(values, np.zeros(len(added))) for name, values in signals.items()}
    is_pulled = is_among(slots, pulled)
    log_odds = own_odds.copy()
    for at in np.flatnonzero(is_pulled):
        log_odds[at] = max(log_odds[at], pulls[slots[at]].log_odds)
    gain = log_odds - own_odds
    log_odds -= log_odds[is_pulled].max(initial=0)

    is_kept = (is_match | is_pulled) & (log_odds > -config.most_behind)
    is_kept &= ~_is_scrap(view, slots, signals, is_pulled)
    records = view.record[slots]
    is_kept &= is_pulled | ~_rides_on_its_file(view, records, signals, log_odds)
    # A mail's quote of an older one is shown only if nothing else matches as well.
    is_kept &= (view.of_chunks("quoted", slots) == 0) | (log_odds > -_QUOTE_MOST_BEHIND)
    if query.every_match:
        is_kept |= signals["words"] > 0
        is_kept |= (signals.get("in_repository", 0) > 0) & matches.on_topic

    repeat_loss = _repeat_loss(view, parsed, config, records, log_odds, is_pulled)
    classes = view.access.classes
    class_of = view.access.class_of[records]
    freshness = _freshness(view.of_records("time", slots), classes["half_life_days"][class_of], query.today_micros)
    rule_weight = classes["weight"][class_of]
    scores = np.exp((log_odds + repeat_loss) / ODDS_POWER) * freshness * rule_weight
    return Scored(
        slots=slots,
        scores=scores.round(6),
        is_kept=is_kept,
        signals=signals,
        shares=shares,
        pull_gain=gain,
        repeat_loss=repeat_loss,
        freshness=freshness,
        rule_weight=rule_weight,
        pulls=pulls,
    )


def best_hits(view: View, query: Query, scored: Scored) -> list[Hit]:
    kept = np.flatnonzero(scored.is_kept)
    best = view.best(scored.slots[kept], scored.scores[kept], _HITS_PER_DEPTH * query.depth)
    return scored.hits_at(view, kept[best])


def _repeat_loss(
    view: View, parsed: ParsedQuery, config: RankingConfig, records: Ints, log_odds: Floats, is_pulled: Mask
) -> Floats:
    """What each chunk's log odds change by because its record has better chunks."""
    repeat_power = np.where(_is_of_a_repository(view, records), config.file_repeat_power, config.repeat_power)
    loss: Floats = -repeat_power * np.log1p(_place_in_record(records, log_odds))
    loss[is_pulled] = 0  # The log odds of a pull already allow for its place.
    # A program's chunks move towards its best one, but not for a bug report, whose fault lies in one place of the file.
    if not is_long(parsed.text):
        loss += config.file_pull * _behind_in_record(records, log_odds) * _is_program(view, records)
    return loss


def _certainty(parsed: ParsedQuery, config: RankingConfig) -> float:
    """The longer a query is, the less its best match says about where all of the answer lies."""
    if not is_long(parsed.text):
        return 1.0
    if parsed.code:
        return config.long_query_certainty
    if not config.reads_parts:
        return 1.0
    share_of_terms = min(_TERMS_OF_A_QUESTION / max(len(parsed.terms), 1), 1)
    certainty: float = share_of_terms**0.5
    return certainty


def _log_odds(signals: dict[str, Floats], weights: Weights, is_code: Mask, burst: Ints) -> tuple[Floats, Floats]:
    """The log odds of each candidate, and the share of them that comes from each way of being evidence."""
    by_way = np.zeros((len(weights), len(is_code)))
    for row, way in zip(by_way, weights.values(), strict=True):
        for name, weight in way.items():
            if name in signals:
                row += signals[name] * weight
    is_code_way = np.array([way == REPOSITORY for way in weights])
    is_stretch_way = np.array([way == STRETCH for way in weights])
    # A stretch says where in its burst the answer lies. It must not lift the burst above records outside it.
    by_other_ways = np.logaddexp.reduce(by_way[~is_code_way & ~is_stretch_way])
    for way_number in np.flatnonzero(is_stretch_way):
        lead = _best_in_group(burst, by_way[way_number]) - _best_in_group(burst, by_other_ways)
        by_way[way_number] -= np.maximum(lead, 0)
    general = np.logaddexp.reduce(by_way[~is_code_way])
    if is_code.any():
        # The weights for code order a repository's candidates. As a group they keep their place among other records.
        by_way[is_code_way] += general[is_code].max() - by_way[is_code_way][:, is_code].max()
    by_way[is_code_way[:, None] != is_code] = -np.inf
    log_odds = np.logaddexp.reduce(by_way).round(7)
    return log_odds, np.exp(by_way - log_odds)


def _pulls(searcher: Searcher, parsed: ParsedQuery, slots: Ints, log_odds: Floats) -> dict[int, Pull]:
    """The chunks that time, a definition's history or a link leads to, by slot."""
    view = searcher.view
    led_to = history_pulls(searcher, parsed, slots, log_odds)
    if not any(pull.log_odds > 0 for pull in led_to):  # The history of a named definition is the answer by itself.
        led_to += timeline_pulls(searcher, parsed, slots, log_odds)
    best = view.best(slots, log_odds.round(6), _SEEDS)
    seeds = [Pull(int(slots[at]), float(log_odds[at])) for at in best if log_odds[at] >= -_SEED_MOST_BEHIND]
    seeds += [pull for pull in led_to if pull.via][:_SEEDS]
    matching = set(view.record[slots[log_odds > -_MATCH_MOST_BEHIND]].tolist())
    linked = pulled_by(searcher, seeds, matching, asks_why=Intent.REASON in parsed.intent)
    if searcher.query.ranking.takes_second_hop:
        linked += second_hop(searcher, parsed, slots, log_odds)
    return {pull.slot: pull for pull in sorted([*led_to, *linked], key=lambda pull: pull.log_odds)}


def _is_of_a_repository(view: View, records: Ints) -> Mask:
    return view.repositories.is_member[records] if view.repositories else np.zeros(len(records), bool)


def _has_author(view: View, slots: Ints) -> Mask:
    """Ingested code has line numbers and no author of its own. Neither has a document under version control."""
    kinds = view.catalog.kinds.numbers
    kind = view.of_records("kind", slots)
    is_anonymous = (kind == kinds.get("code", -1)) & (view.of_chunks("line", slots) > 0)
    if "doc" in kinds:
        is_anonymous |= (kind == kinds["doc"]) & view.sources_with_commits[view.of_records("source", slots)]
    has_author: Mask = ~is_anonymous
    return has_author


def _rides_on_its_file(view: View, records: Ints, signals: dict[str, Floats], log_odds: Floats) -> Mask:
    """Whether a chunk of a program has its odds only from its file, in which another chunk matches better."""
    if "in_repository" not in signals:
        return np.zeros(len(records), bool)
    is_named = signals["defines"] + signals["calls"] + signals["frame_line"] + signals["mentions"] > 0
    matches = (signals["words"] > _LEAST_OWN_WORDS) | (signals["meaning"] > _LEAST_OWN_MEANING)
    rides: Mask = _is_program(view, records) & ~is_named & ~matches & (_behind_in_record(records, log_odds) > 0)
    return rides


def _is_scrap(view: View, slots: Ints, signals: dict[str, Floats], is_pulled: Mask) -> Mask:
    """A scrap is a short part of a longer record that hardly matches, such as a greeting or a closing brace."""
    tokens = view.of_chunks("tokens", slots)
    is_whole_record = tokens == view.tokens_of(view.record[slots])
    is_named = signals.get("defines", 0) + signals.get("named_release", 0) > 0
    is_scrap: Mask = (tokens < _SCRAP_TOKENS) & (signals["words"] <= 0.1) & ~(is_whole_record | is_named | is_pulled)
    return is_scrap


def _is_program(view: View, records: Ints) -> Mask:
    if view.repositories is None:
        return np.zeros(len(records), bool)
    is_program: Mask = view.repositories.is_member[records] & view.repositories.files.records["is_program"][records]
    return is_program


def _behind_in_record(record: Ints, log_odds: Floats) -> Floats:
    """How far each chunk's log odds are below those of its record's best."""
    _, record_number = np.unique(record, return_inverse=True)
    behind: Floats = _best_in_group(record_number, log_odds) - log_odds
    return behind


def _best_in_group(group: Ints, log_odds: Floats) -> Floats:
    """For each chunk, the best log odds among the chunks of its group. Groups are numbered from 0."""
    best = np.full(group.max(initial=0) + 1, -np.inf)
    np.maximum.at(best, group, log_odds)
    return best[group]


def _place_in_record(record: Ints, log_odds: Floats) -> Ints:
    """0 for each record's best chunk, 1 for its next, and so on."""
    order = np.lexsort((-log_odds, record))
    first_of_record = np.searchsorted(record[order], record[order])
    place = np.empty(len(record), np.intp)
    place[order] = np.arange(len(record)) - first_of_record
    return place


def _freshness(time_micros: Ints, half_life_days: Floats, now_micros: int) -> Floats:
    """A factor from 0.9 to 1. Ages are whole UTC days, so a pack is the same all day. A future time counts as today.

    The decay is hyperbolic: it halves at the half-life, and unlike an exponential still tells two old records apart.
    """
    age_days = np.maximum(now_micros // DAY_MICROS - time_micros // DAY_MICROS, 0)
    return 1 - _FRESHNESS_AT_STAKE * age_days / (age_days + half_life_days)

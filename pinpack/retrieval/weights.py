"""Ranking's constants: the fitted weights, and the settings that an ablation switches."""

from collections.abc import Mapping

from msgspec import Struct, field

ODDS_POWER = 4.0
"""A score to this power is the odds that a chunk is evidence, against those of the query's best chunk.

The root keeps scores on a scale where a rule's weight of 1.5 or 0.5 means what people expect.
"""

Weights = Mapping[str, Mapping[str, float]]
REPOSITORY = "repository"
STRETCH = "stretch"

# What each signal is worth, in log odds of being evidence. `pinpack eval tune` fits and prints these.
# A record can be evidence in three ways, whose odds add up: it says the thing, it is part of a discussion of it, or it
# stands in the stretch of a long meeting that deals with it. A repository's files and commits have the last set.
WEIGHTS: Weights = {
    "statement": {
        "base": -2.05,
        "words": 2.81,
        "meaning": -1.59,
        "meaning_root": 6.32,
        "identifier": 6.0,
        "named_author": 3.25,
        "named_date": 1.98,
        "length": 0.51,
        "long": -0.6,
        "first_person": 0.41,
        "tells_time": 0.4,
        "routine": -2.0,
        "answers_when": 1.65,
        "after_hit": -0.11,
        "after_stronger_hit": 0.54,
        "after_question": 0.17,
        "two_after_hit": 0.15,
        "before_hit": 0.18,
        "burst_best": 0.33,
        "title_words": 0.61,
        "leads_part": 1.5,
    },
    "discussion": {
        "base": 4.14,
        "named_author": -0.96,
        "named_date": -0.53,
        "length": -0.51,
        "long": -0.46,
        "routine": -2.0,
        "alone": -4.45,
        "burst_size": -1.65,
        "burst_best": -1.02,
        "burst_total": 1.11,
        "burst_words": 3.73,
        "long_burst": -1.85,
    },
    STRETCH: {
        "base": -3.08,
        "stretch": 4.22,
        "length": -0.08,
        "long": -0.11,
        "long_burst": 6.3,
        "alone": -1.29,
        "routine": -2.0,
    },
    REPOSITORY: {
        "words": 1.76,
        "meaning": 6.05,
        "leads_part": 2.0,
        "phrase": 0.54,
        "defines": 1.33,
        "name_words": 0.71,
        "file_total": 1.41,
        "file_meaning": 0.48,
        "mentions": 1.11,
        "asked_definition": 2.0,
        "file_size": 0.3,
        "file_tests": 0.79,
        "file_name": 0.82,
        "whole_file_name": 0.85,
        "folder_name": 1.48,
        "named_path": 3.0,
        "frame_file": 3.0,
        "frame_line": 3.0,
        "calls": 6.0,
        "named_release": 6.0,
        "commit_author": 3.0,
        "commit_date": 2.0,
        "asked_for": 4.0,
        "is_superseded": -1.5,
        "is_trivial": -2.5,
        "is_test": -3.91,
        "is_example": -2.5,
        "is_vendored": -4.0,
        "is_configuration": -1.8,
        "is_documentation": -2.2,
        "is_changelog": -2.2,
        "is_commit": -2.4,
    },
}


class RankingConfig(Struct, frozen=True):
    """Each query carries one. The defaults are the product's, and tuning passes in others to measure them."""

    weights: Weights = field(default_factory=lambda: WEIGHTS)
    reads_authors: bool = True
    reads_dates: bool = True
    reads_parts: bool = True
    takes_second_hop: bool = True
    least_best_cosine: float = 0.33
    """Below this a query is off topic, unless its words match. docs/evaluation.md shows what the three cuts cost."""
    least_strength: float = 0.15
    """A match below this share of the best one's strength is noise, unless a better one is near it."""
    most_behind: float = 9.0
    """A candidate whose log odds are further than this below the best one's is dropped."""
    repeat_power: float = 2.0
    """At 2, a record's second chunk has a quarter of the odds that it would have alone, and its third a ninth."""
    file_repeat_power: float = 0.2
    """The same for a repository's file, whose second definition is likelier to help than another file is."""
    file_pull: float = 0.5
    """A chunk of a program makes up this share of its distance to the file's best: the right file matters most."""
    long_query_certainty: float = 0.5
    """Log odds in a repository are scaled by this for a bug report, which seldom says where its fault lies."""
    fills_by_value_per_token: bool = True
    least_excerpted_tokens: int = 90
    """A chunk of this size or more is first offered as an excerpt."""
    passage_most_behind: float = 4.0
    """A passage is not offered, even in brief, if its log odds are further than this below the best passage's."""
    step_most_behind: float = 5.5
    """The same for a longer form of a passage."""
    leading_records: int = 6
    leading_gain: float = 2.5
    """The first passage of each of the leading records is offered as if its log odds were this much higher."""
    pointer_behind: float = 2.0
    """A definition whose log odds are further than this below the best is first offered as its first line alone."""
    place_cost: float = 0.1
    """Each passage that is offered takes this from the log odds of the later ones, so that many alike leave room."""
    first_step_cost: float = 1.5
    """A passage's second size has this much lower log odds than its brief form. Each further size costs a step."""
    step_cost: float = 0.6
    best_step_cost: float = 0.1
    """The best passage's steps cost less, so that it is the one that comes whole."""


DEFAULT_RANKING = RankingConfig()

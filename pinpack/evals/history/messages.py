"""From a commit's message to a question."""

import re

_TRAILER = re.compile(
    r"(?i)\s*(?:[a-z]+(?:-[a-z]+)*-(?:by|id|on|to|url|with)\s*:.*|cc:.*|\(cherry picked from .*|[-=]{3,}"
    r"|(?:fix(?:e[sd])?|close[sd]?|resolve[sd]?|refs?|see(?: also)?|bug|issue|link)\b:?"
    r"(?:[\s,]+(?:[\w/.-]*#\d+|https?://\S+|(?-i:[A-Z]+)-\d+|and))+\.?)\s*"
)
_PULL_REQUEST_NUMBER = re.compile(r"(?:\s\(#\d+\))+$")
# These are kept apart from ranking's idea of a trivial commit, so that a change to ranking changes no question.
_TRIVIAL = re.compile(
    r"(?i)^\W*(?:merge (?:branch|pull|remote)|revert|bump|wip|fixup!|squash!|release v?\d|(?:chore|style|ci|build)[(:])"
    r"|\b(?:typos?|spelling|lint(?:s|er|ers|ing)?|clippy|(?:go|rust|cargo )fmt|reformat\w*|pre-commit|code style)\b"
    r"|\b(?:address\w*|apply) (?:\w+ )?(?:comments|feedback|suggestions?|review)\b"
    r"|^(?:fix|update)\W+formatting(?:,| in\b)"
    r"|^\W*(?:(?:minor|small|some|more|fix(?:e[sd])?|code|the|and|a|few)\W+)*"
    r"(?:clean ?ups?|formatting|whitespace|warnings?|refactor\w*|changes|fixes|tests?|build|ci)\W*$"
)
_WORD = re.compile(r"[\u3040-\u9fff]|\w+")  # Chinese and Japanese have no spaces, so each character counts.
_LEAST_WORDS = 3
_LONGEST_QUESTION_CHARS = 2000


def question_of(message: str) -> str | None:
    """The message without its trailers. None if it says too little to ask for any code."""
    subject, *body = message.replace("\0", "").split("\n")
    subject = _PULL_REQUEST_NUMBER.sub("", subject[:_LONGEST_QUESTION_CHARS].strip())
    kept = [line.rstrip() for line in body if not _TRAILER.fullmatch(line[:_LONGEST_QUESTION_CHARS])]
    question = re.sub(r"\n{3,}", "\n\n", "\n".join([subject, *kept])).strip()
    if _TRIVIAL.search(subject) or len(_WORD.findall(question)) < _LEAST_WORDS:
        return None
    return question[:_LONGEST_QUESTION_CHARS]

"""Who wrote a prompt. Coding agents hand their model the reports of subagents, and much else, in the user's role."""

import re

from pinpack.core.sessions import Speaker

_SPEAKER_OF_TAG: dict[str, Speaker] = {
    "subagent_notification": "subagent",
    "task-notification": "subagent",
    "agent-message": "other agent",
    "teammate-message": "other agent",
    "cross-session-message": "other agent",
}
# A tag counts only at the start of a line or after another tag, so that a sentence about one stays whole. An unclosed
# tag runs to the end.
_BLOCK = re.compile(
    rf"(?:^|(?<=>))[ \t]*+<({'|'.join(_SPEAKER_OF_TAG)})(?: [^>\n]{{0,500}})?>(.*?)(?:</\1>|\Z)",
    re.DOTALL | re.MULTILINE,
)
# Claude Code's names for where a prompt came from, in a hook's event and in a transcript.
_SPEAKER_OF_ORIGIN: dict[str, Speaker] = {
    "": "user",
    "user": "user",
    "human": "user",
    "sdk": "user",
    "task-notification": "subagent",
    "peer": "other agent",
    "loop_wakeup": "timer",
    "schedule_wakeup": "timer",
    "scheduled": "timer",
}


def speaker_of_origin(origin: str | None) -> Speaker:
    """An origin that is not known here is not taken for the user."""
    return _SPEAKER_OF_ORIGIN.get(origin or "", "harness")


def by_speaker(prompt: str, speaker: Speaker) -> list[tuple[Speaker, str]]:
    """The words of the prompt's own speaker, and then each block that is someone else's. None is empty."""
    if _BLOCK.match(prompt):
        speaker = "harness"  # What follows such a block was added by the program that passed it on.
    parts = [(speaker, _BLOCK.sub("", prompt))]
    parts += [(_SPEAKER_OF_TAG[tag], text) for tag, text in _BLOCK.findall(prompt)]
    return [(who, text.strip()) for who, text in parts if text.strip()]

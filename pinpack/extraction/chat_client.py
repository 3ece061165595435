"""Asking an OpenAI-compatible chat endpoint for JSON."""

import logging
import re
from collections.abc import Mapping
from typing import Annotated, TypeVar

import msgspec

from pinpack.core.errors import ModelError
from pinpack.core.settings import Settings
from pinpack.core.validation import check_name
from pinpack.retrieval.embedders.openai_client import Api, ApiFailure, RequestRefused

T = TypeVar("T")

logger = logging.getLogger("pinpack")

_TIMEOUT_SECONDS = 120
_SAMPLING = {"temperature": 0, "max_tokens": 2000}
# What a model may put before its JSON: its reasoning, and the start of a Markdown code block.
_PREAMBLE = re.compile(r"\s*(?:<think>.*?</think>\s*)?(?:```(?:json)?)?", re.DOTALL)
_REMEDY = "Try smaller batches, or a more capable model"


class _Message(msgspec.Struct):
    content: str | None = None


class _Choice(msgspec.Struct):
    message: _Message
    finish_reason: str | None = None


class _Completion(msgspec.Struct):
    choices: Annotated[list[_Choice], msgspec.Meta(min_length=1)]


class Chat:
    def __init__(self, url: str | None, model: str | None, api_key: str | None, settings: Settings) -> None:
        self._api = Api.configured(settings.chat, "/chat/completions", _TIMEOUT_SECONDS, url, api_key)
        model = model or settings.chat_model
        if not model:
            raise ModelError("No chat model is named. Give its name, or set PINPACK_CHAT_MODEL.")
        self._model = check_name(model, "model")
        self._accepted_form = 0

    def ask(self, instructions: str, data: object, schema: Mapping[str, object], shape: type[T]) -> T:
        """Return the model's answer as a `shape`, or raise `ApiFailure`.

        `data` is sent as JSON, so that no text in it can pass for a part of its structure.
        """
        messages = [
            {"role": "system", "content": instructions},
            {"role": "user", "content": msgspec.json.encode(data).decode()},
        ]
        answer = self._post({"model": self._model, "messages": messages}, schema)
        try:
            choice = msgspec.json.decode(answer, type=_Completion).choices[0]
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise self._api.unexpected(f"gave an answer that is no chat completion ({error})") from None
        if choice.finish_reason == "length":
            raise ApiFailure("cut its answer off at the limit of tokens", _REMEDY)
        content = _unwrapped(choice.message.content or "")
        try:
            return msgspec.json.decode(content, type=shape)
        except (msgspec.DecodeError, RecursionError) as error:
            raise ApiFailure(f"didn't give the JSON that was asked for ({error})", _REMEDY) from None

    def _post(self, body: Mapping[str, object], schema: Mapping[str, object]) -> bytes:
        """Ask in ever plainer forms until the endpoint accepts one. Later requests start with that form."""
        forms = _request_forms(schema)
        form = self._accepted_form
        while True:
            try:
                answer = self._api.post({**body, **forms[form]})
            except RequestRefused:
                form += 1
                if form == len(forms):
                    raise
                logger.debug("The chat endpoint refused a request, which is sent again with fewer options.")
            else:
                self._accepted_form = form
                return answer


def _request_forms(schema: Mapping[str, object]) -> list[Mapping[str, object]]:
    """Sets of options, the best first. Some servers know no schemas, and some reasoning models refuse `_SAMPLING`."""
    named_schema = {"name": "answer", "strict": True, "schema": schema}
    by_schema = {"response_format": {"type": "json_schema", "json_schema": named_schema}}
    any_json = {"response_format": {"type": "json_object"}}
    return [{**by_schema, **_SAMPLING}, by_schema, {**any_json, **_SAMPLING}, {}]


def _unwrapped(content: str) -> str:
    """The JSON of an answer, without reasoning before it or a code block around it."""
    content = _PREAMBLE.sub("", content, count=1)
    return content.rstrip().removesuffix("```")

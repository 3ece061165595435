"""A model's name: where it comes from, and every option that changes its vectors, as in a URL's query."""

import os
import re
from typing import Annotated, Self
from urllib.parse import parse_qsl, urlencode

import msgspec

from pinpack.core.errors import InvalidInput
from pinpack.core.validation import check_name

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
ENDPOINT_PREFIX = "openai:"
MULTILINGUAL_MODEL = "ibm-granite/granite-embedding-107m-multilingual"
_ALIASES = {"default": DEFAULT_MODEL, "multilingual": MULTILINGUAL_MODEL}

# The e5 family was trained with these prompts, and its configuration doesn't say so.
_E5 = re.compile(r"(^|[/:_-])e5-(small|base|large)(?![^/]*instruct)[^/]*$", re.IGNORECASE)


class Options(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    query_prompt: str | None = None
    document_prompt: str | None = None
    revision: str | None = None
    dimensions: Annotated[int, msgspec.Meta(ge=1)] | None = None
    batch: Annotated[int, msgspec.Meta(ge=1)] | None = None


class ModelName(msgspec.Struct, frozen=True):
    origin: str
    """A name on the Hugging Face hub, a folder, or `openai:` and the name that the endpoint knows."""
    options: Options

    @classmethod
    def parse(cls, name: str) -> Self:
        origin, _, query = name.partition("?")
        try:
            pairs = parse_qsl(query, keep_blank_values=True, strict_parsing=True)
            options = msgspec.convert(dict(pairs), Options, strict=False)
        except (ValueError, msgspec.ValidationError) as error:
            raise InvalidInput(
                f"The options of the model {name!r} can't be read: {error}. "
                f"Write NAME?option=value&option=value, with any of {', '.join(Options.__struct_fields__)}."
            ) from error
        if not origin.removeprefix(ENDPOINT_PREFIX).strip():
            raise InvalidInput(f"{name!r} names no model. Give a name, a folder or {ENDPOINT_PREFIX}NAME.")
        return cls(origin, options)

    def __str__(self) -> str:
        query = urlencode(msgspec.to_builtins(self.options), safe=":")
        return f"{self.origin}?{query}" if query else self.origin

    def prompts(self, query: str = "", document: str = "") -> tuple[str, str]:
        """The prompts for queries and documents: those in the name, else the model's own, which are passed in."""
        if not (query or document) and _E5.search(self.origin):
            query, document = "query: ", "passage: "
        if self.options.query_prompt is not None:
            query = self.options.query_prompt
        if self.options.document_prompt is not None:
            document = self.options.document_prompt
        return query, document


def full_name(model: str | os.PathLike[str]) -> str:
    """The one spelling of a model that a store records, and that means the same in every working directory."""
    if isinstance(model, os.PathLike):
        model = os.fspath(model)
    text = check_name(model, "A model's name")
    if "://" in text.partition("?")[0]:
        # The message doesn't repeat the name, since a URL may hold a key.
        raise InvalidInput(f"A model's name is not a URL. Use {ENDPOINT_PREFIX}NAME, and set PINPACK_EMBEDDINGS_URL.")
    name = ModelName.parse(text)
    origin = _ALIASES.get(name.origin) or os.path.expanduser(name.origin)
    if origin == DEFAULT_MODEL:
        if name.options != Options():
            raise InvalidInput("The default model takes no options. Use sentence-transformers/all-MiniLM-L6-v2.")
    elif os.path.isdir(origin) or origin.startswith((".", os.sep)):
        origin = os.path.realpath(origin)
    return str(ModelName(origin, name.options))

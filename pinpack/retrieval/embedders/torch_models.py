"""Embedders and cross-encoders from the sentence-transformers extra, which picks a GPU if there is one."""

import logging
import os
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

from numpy.typing import ArrayLike

from pinpack.core.errors import ModelError, require_extra
from pinpack.retrieval.embedders.names import ModelName

# transformers changes process-wide state while it builds a model.
_loading = threading.Lock()

log = logging.getLogger("pinpack")


class TorchEncoder:
    # Padding and the shape of a batch move a vector's last bits, so an unreadable neighbour could tip a tie.
    batch = 1

    def __init__(self, name: ModelName, *, trust_remote_code: bool) -> None:
        self._model = load_torch_model("SentenceTransformer", name, trust_remote_code=trust_remote_code)
        self._dimensions = name.options.dimensions
        query_prompt = self._own_prompt("query")
        document_prompt = self._own_prompt("document", "passage", "corpus")
        self.prompts = name.prompts(query_prompt, document_prompt)

    def encode(self, texts: Sequence[str], prompt: str, *, is_query: bool) -> Sequence[ArrayLike]:
        # Some models route queries and documents through different layers, or leave the prompt out of the pooling.
        encode = self._model.encode_query if is_query else self._model.encode_document
        vectors = encode(
            list(texts), prompt=prompt, batch_size=len(texts), truncate_dim=self._dimensions, show_progress_bar=False
        )
        return list(vectors)

    def _own_prompt(self, *names: str) -> str:
        """The first of these prompts that the model's configuration has, else its default prompt."""
        for name in (*names, self._model.default_prompt_name):
            prompt: str | None = self._model.prompts.get(name)
            if prompt:
                return prompt
        return ""


def load_torch_model(class_name: str, name: ModelName, *, trust_remote_code: bool) -> Any:
    """Load a model once a process. `class_name` is the class of sentence-transformers that runs it."""
    if os.path.isabs(name.origin) and not os.path.isdir(name.origin):
        raise ModelError(f"The model's folder {name.origin} is not there. Put it back, or name another model.")
    with _loading:
        return _load(class_name, name.origin, name.options.revision, trust_remote_code=trust_remote_code)


@cache
def _load(class_name: str, origin: str, revision: str | None, *, trust_remote_code: bool) -> Any:
    with require_extra("sentence-transformers", f"The model {origin}", ModelError):
        import sentence_transformers

    def build(*, offline: bool) -> Any:
        return getattr(sentence_transformers, class_name)(
            origin,
            revision=revision,
            local_files_only=offline,
            # A model's name can't ask for this, so that opening someone's store can't run their code.
            trust_remote_code=trust_remote_code,
            # Half precision is slow on most CPUs, and its noise is as large as the gaps between neighbours.
            model_kwargs={"dtype": "float32"},
        )

    with _without_progress_bars(), _as_model_error(origin):
        # A downloaded copy needs no network, and doesn't change under the store when its publisher updates it.
        try:
            if _is_downloaded(origin, revision):
                return build(offline=True)
        except (OSError, ValueError) as error:
            log.debug("The model %s is not loaded from the hub's cache: %s", origin, type(error).__name__)
        return build(offline=False)


@contextmanager
def _without_progress_bars() -> Iterator[None]:
    from transformers.utils.logging import set_tqdm_hook

    earlier_hook = set_tqdm_hook(lambda bar, args, options: bar(*args, **options | {"disable": True}))
    try:
        yield
    finally:
        set_tqdm_hook(earlier_hook)


@contextmanager
def _as_model_error(origin: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        remedy = "Check its name, and the connection to huggingface.co"
        if "trust_remote_code" in str(error):
            remedy = "If you trust the code that comes with it, set PINPACK_TRUST_REMOTE_CODE=1"
        raise ModelError(f"The model {origin} can't be loaded: {cause}. {remedy}.") from error


def _is_downloaded(origin: str, revision: str | None) -> bool:
    """Whether the cache has the files below, or knows that the model lacks them.

    An offline load would silently use defaults in place of a file that was never downloaded.
    """
    from huggingface_hub import try_to_load_from_cache

    files = ("modules.json", "tokenizer.json")
    return all(try_to_load_from_cache(origin, file, revision=revision) is not None for file in files)


def _after_fork() -> None:
    global _loading
    _loading = threading.Lock()
    if _load.cache_info().currsize:
        # With more threads, the child would wait for ever on the parent's OpenMP threads.
        sys.modules["torch"].set_num_threads(1)


os.register_at_fork(after_in_child=_after_fork)

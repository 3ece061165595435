"""The default embedder: all-MiniLM-L6-v2 with int8 weights, on onnxruntime."""

import logging
import os
import sys
import threading
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from pinpack.core.errors import ModelError
from pinpack.retrieval.embedders.names import DEFAULT_MODEL
from pinpack.retrieval.embedders.protocol import Vector

# The revision is fixed, since vectors are kept under the model's name.
_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
_FILES = ("tokenizer.json", "onnx/model_quantized.onnx")
_WINDOW_TOKENS = 512
# A full window takes several times as long as two pieces of this size do side by side.
_PIECE_WORDS = 70
_LOG_ONLY_ERRORS = 3
_BACKGROUND_NICENESS = 10
_DOWNLOAD_TIMEOUT_SECONDS = 30

log = logging.getLogger("pinpack")


class MiniLM:
    calibration = (1.0, 0.0)
    is_english_only = True

    def __init__(self, model_dir: str) -> None:
        tokenizer_path, weights_path = (_find_file(name, model_dir) for name in _FILES)
        # The telemetry of onnxruntime starts on import, reports to Microsoft, and hangs a forked child at exit.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = _LOG_ONLY_ERRORS
        try:
            self._tokenizer = Tokenizer.from_file(tokenizer_path)
            self._session = onnxruntime.InferenceSession(weights_path, options, ["CPUExecutionProvider"])
        except Exception as error:
            raise ModelError(
                f"The model {DEFAULT_MODEL} can't be loaded: {error}. "
                f"Delete {Path(tokenizer_path).parent} to download it again."
            ) from error
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(_WINDOW_TOKENS)

    def embed_query(self, text: str) -> Vector:
        """Of a long query only the start is embedded, in two pieces. BM25 has all of it."""
        words = text.split()
        if len(words) <= 2 * _PIECE_WORDS:
            return self._embed(text)
        pieces = [" ".join(words[start : start + _PIECE_WORDS]) for start in (0, _PIECE_WORDS)]
        return _normalised(np.sum(self._embed_all(pieces, in_background=False), axis=0))

    def _embed(self, text: str) -> Vector:
        # The model gets one text at a time, since with int8 weights a vector depends on its batch.
        ids = np.array([self._tokenizer.encode(text).ids], np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        token_vectors = self._session.run(None, inputs)[0][0]
        return _normalised(token_vectors.mean(axis=0))

    def embed_documents(self, texts: Sequence[str]) -> list[Vector]:
        return self._embed_all(texts, in_background=True)

    def _embed_all(self, texts: Sequence[str], *, in_background: bool) -> list[Vector]:
        """Embed on a thread for each core. The threads take the texts from one iterator."""
        vectors: dict[int, Vector] = {}
        errors: list[Exception] = []
        waiting = iter(list(enumerate(texts)))

        def work() -> None:
            if in_background:
                _lower_thread_priority()
            try:
                for number, text in waiting:
                    vectors[number] = self._embed(text)
            except Exception as error:
                errors.append(error)

        # An executor won't do: it refuses work once the main thread has ended, which is before the store is closed.
        threads = [threading.Thread(target=work, daemon=True) for _ in range(min(_usable_cores(), len(texts)))]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        if errors:
            raise errors[0]
        return [vectors[number] for number in range(len(texts))]


def _normalised(vector: Vector) -> Vector:
    """Scale the vector to length 1, in place."""
    vector /= np.sqrt(np.square(vector).sum())
    return vector


def _usable_cores() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _lower_thread_priority() -> None:
    """Let queries go before embedding. Only Linux has a priority for each thread."""
    if sys.platform == "linux":
        try:
            os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), _BACKGROUND_NICENESS)
        except OSError as error:
            log.debug("An embedding thread keeps its priority: %s", error)


def _find_file(name: str, folder: str) -> str:
    """The path of one of the model's files: in `folder` if given, else in the hub's cache, else newly downloaded."""
    if folder:
        if not Path(folder, name).is_file():
            raise ModelError(f"PINPACK_MODEL_DIR is {folder}, which lacks {name}. Copy it there from {DEFAULT_MODEL}.")
        return str(Path(folder, name))

    from huggingface_hub.constants import HF_HUB_CACHE

    # This is the cache's documented layout. Asking the library would import its HTTP client on every start.
    cached = Path(HF_HUB_CACHE, f"models--{DEFAULT_MODEL.replace('/', '--')}", "snapshots", _REVISION, name)
    if cached.is_file():
        return str(cached)
    return _download(name)


def _download(name: str) -> str:
    from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url

    try:
        # Without a connection, a download retries for half a minute. Asking for the metadata fails at once.
        get_hf_file_metadata(hf_hub_url(DEFAULT_MODEL, name, revision=_REVISION), timeout=_DOWNLOAD_TIMEOUT_SECONDS)
        return hf_hub_download(DEFAULT_MODEL, name, revision=_REVISION)
    except Exception as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0].rstrip(".")
        raise ModelError(
            f"The model {DEFAULT_MODEL} can't be downloaded from huggingface.co ({cause}). Check the connection, "
            f"or copy its files {' and '.join(_FILES)} to a folder and set PINPACK_MODEL_DIR to that."
        ) from error

"""From a model's name to a loaded embedder. Each kind of model is imported only when it is asked for.

Each cache is keyed by the settings that its kind of model uses, and by no others. So stores share a loaded model where
they can, and none gets another's endpoint.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from pinpack.core.errors import ModelError, PinpackError
from pinpack.core.settings import EndpointSettings, Settings
from pinpack.retrieval.embedders.names import DEFAULT_MODEL, ENDPOINT_PREFIX, ModelName
from pinpack.retrieval.embedders.protocol import Embedder


def load_embedder(model: str, settings: Settings | None = None) -> Embedder:
    """Load a model once a process, by its `full_name`, downloading it if need be.

    Without `settings`, those of the environment apply.
    """
    settings = settings or Settings.from_environment()
    if model == DEFAULT_MODEL:
        return _load_default(settings.model_dir)
    if model.startswith(ENDPOINT_PREFIX):
        return _load_from_endpoint(model, settings.embeddings)
    return _load_with_torch(model, trust_remote_code=settings.trust_remote_code)


@cache
def _load_default(model_dir: str) -> Embedder:
    from pinpack.retrieval.embedders.minilm import MiniLM

    return MiniLM(model_dir)


@cache
def _load_from_endpoint(model: str, endpoint: EndpointSettings) -> Embedder:
    from pinpack.retrieval.embedders.calibrated import CalibratedEmbedder
    from pinpack.retrieval.embedders.endpoint import EndpointEncoder

    name = ModelName.parse(model)
    with _as_model_error(model):
        return CalibratedEmbedder(name, EndpointEncoder(name, endpoint))


@cache
def _load_with_torch(model: str, *, trust_remote_code: bool) -> Embedder:
    from pinpack.retrieval.embedders.calibrated import CalibratedEmbedder
    from pinpack.retrieval.embedders.torch_models import TorchEncoder

    name = ModelName.parse(model)
    with _as_model_error(model):
        return CalibratedEmbedder(name, TorchEncoder(name, trust_remote_code=trust_remote_code))


@contextmanager
def _as_model_error(model: str) -> Iterator[None]:
    try:
        yield
    except PinpackError:
        raise
    except Exception as error:
        raise ModelError(f"The model {model} can't embed text: {error}. Name another model.") from error

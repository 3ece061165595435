"""Embedding models, which turn text into vectors. docs/models.md describes them for users.

- `protocol`: `Embedder`, which every model is used through, and `Vector`.
- `names`: a model's name, with its options.
- `load`: `load_embedder`, from a name to a loaded model.
- `minilm`: the default model, on onnxruntime.
- `torch_models`: models from the sentence-transformers extra.
- `endpoint`: models behind an OpenAI-compatible endpoint.
- `openai_client`: the requests to such an endpoint. Extraction uses it too.
- `calibrated`: puts the cosines of any other model on the default model's scale.
"""

from pinpack.retrieval.embedders.load import load_embedder
from pinpack.retrieval.embedders.names import DEFAULT_MODEL
from pinpack.retrieval.embedders.protocol import Embedder, Vector

__all__ = ["DEFAULT_MODEL", "Embedder", "Vector", "load_embedder"]

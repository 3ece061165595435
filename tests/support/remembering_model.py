"""The real model, run once for each text. The tests embed the same texts again and again."""


class RememberingSession:
    """Stands before the model's onnxruntime session. While `is_on` is false, every call runs the model."""

    def __init__(self, session):
        self.is_on = True
        self._session = session
        self._means = {}

    def run(self, names, inputs):
        if not self.is_on:
            return self._session.run(names, inputs)
        key = inputs["input_ids"].tobytes()
        if key not in self._means:
            # Only the mean of the tokens' vectors is used, and the mean of one vector is that vector.
            token_vectors = self._session.run(names, inputs)[0][0]
            self._means[key] = token_vectors.mean(axis=0)
        return [self._means[key].reshape(1, 1, -1)]

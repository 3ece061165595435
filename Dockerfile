# Untested: this image has never been built. compose.yaml shows how to run it.
FROM python:3.12-slim

# Ingest reads repositories with git.
RUN apt-get update \
    && apt-get install -y --no-install-recommends git \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 10001 pinpack

# The client must be within one minor version of the server in compose.yaml.
RUN --mount=target=/src,rw pip install --no-cache-dir "/src[postgres,qdrant]" qdrant-client==1.20.1

USER 10001
WORKDIR /home/pinpack
# The model goes into the image, so that a container starts without reaching huggingface.co.
RUN python -c "from pinpack.retrieval.embedders import DEFAULT_MODEL, load_embedder; load_embedder(DEFAULT_MODEL)"

EXPOSE 8765
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s \
    CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8765/healthz', timeout=4)"]
ENTRYPOINT ["pinpack"]
CMD ["serve", "--host", "0.0.0.0"]

# Build from the repository's root: docker build -f deploy/Dockerfile -t tabgraph .
FROM python:3.11-slim

# PyPI's torch brings gigabytes of CUDA libraries. For a GPU, pass https://pypi.org/simple.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
RUN pip install --no-cache-dir --index-url "$TORCH_INDEX" "torch>=2.13,<3"

COPY pyproject.toml README.md LICENSE /src/
COPY flows /src/flows
COPY tasks /src/tasks
COPY tabgraph /src/tabgraph
RUN pip install --no-cache-dir /src && rm -r /src

RUN useradd --create-home --uid 1000 tabgraph \
    && install -d -o tabgraph /shared /artifacts
USER tabgraph
WORKDIR /home/tabgraph
ENV DO_NOT_TRACK=1 \
    MLFLOW_DISABLE_TELEMETRY=true \
    MLFLOW_MODEL_CATALOG_URI="" \
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY=false \
    PREFECT_SERVER_ANALYTICS_ENABLED=false \
    NUMBA_CACHE_DIR=/home/tabgraph/.numba
CMD ["tabgraph", "--help"]

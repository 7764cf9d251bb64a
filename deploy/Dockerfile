# Build from the repository's root: docker build -f deploy/Dockerfile -t tabgraph .
FROM python:3.14-slim

# PyPI's torch brings gigabytes of CUDA libraries. For a GPU, pass https://pypi.org/simple.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
RUN pip install --no-cache-dir --index-url "$TORCH_INDEX" "torch>=2.16,<3"

COPY pyproject.toml README.md LICENSE /src/
COPY flows /src/flows
COPY tasks /src/tasks
COPY tabgraph /src/tabgraph
RUN pip install --no-cache-dir /src && rm -r /src
# DGL's last wheel is labelled for Python 3.12, and runs on later ones.
RUN pip install --no-cache-dir --no-deps --python-version 3.12 \
    --target /usr/local/lib/python3.14/site-packages dgl==2.1.0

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

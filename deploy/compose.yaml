# POSTGRES_PASSWORD=$(openssl rand -hex 16) docker compose -f deploy/compose.yaml up --build
name: tabgraph

x-tabgraph: &tabgraph
  image: tabgraph
  pull_policy: never
  init: true
  restart: unless-stopped

x-clients: &clients
  PREFECT_API_URL: http://prefect:4200/api
  MLFLOW_TRACKING_URI: http://mlflow:5000
  DASK_SCHEDULER_ADDRESS: tcp://dask-scheduler:8786
  TABGRAPH_HOME: /shared
  TABGRAPH_MLFLOW_UI_URL: http://127.0.0.1:5000

x-password: &password ${POSTGRES_PASSWORD:?choose a password}

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: tabgraph
      POSTGRES_PASSWORD: *password
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./databases.sql:/docker-entrypoint-initdb.d/databases.sql:ro
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, tabgraph]
      interval: 5s
      retries: 20

  prefect:
    <<: *tabgraph
    # One service builds the image for all: several that build one tag race with each other.
    build: { context: .., dockerfile: deploy/Dockerfile }
    command: prefect server start --host 0.0.0.0 --port 4200
    environment:
      PGPASSWORD: *password
      PREFECT_SERVER_DATABASE_CONNECTION_URL: postgresql+asyncpg://tabgraph@postgres:5432/prefect
      PREFECT_SERVER_CORS_ALLOWED_ORIGINS: http://127.0.0.1:4200
      PREFECT_UI_API_URL: /api
      PREFECT_UI_STATIC_DIRECTORY: /home/tabgraph/ui
    ports: ["127.0.0.1:4200:4200"]
    depends_on: { postgres: { condition: service_healthy } }
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:4200/api/health')"]
      interval: 5s
      retries: 60

  mlflow:
    <<: *tabgraph
    command: mlflow server --host 0.0.0.0 --port 5000 --workers 1 --artifacts-destination /artifacts
    environment:
      PGPASSWORD: *password
      MLFLOW_BACKEND_STORE_URI: postgresql+psycopg://tabgraph@postgres:5432/mlflow
      MLFLOW_SERVER_ALLOWED_HOSTS: mlflow:5000,localhost:5000,127.0.0.1:5000
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
    ports: ["127.0.0.1:5000:5000"]
    volumes: ["artifacts:/artifacts"]
    depends_on: { postgres: { condition: service_healthy } }
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:5000/health')"]
      interval: 5s
      retries: 60

  worker:
    <<: *tabgraph
    command: prefect worker start --pool tabgraph --type process --limit 1
    environment: *clients
    working_dir: /project
    # This folder holds prefect.yaml, the settings file and the tables under data/.
    volumes: ["shared:/shared", ".:/project:ro"]
    depends_on:
      prefect: { condition: service_healthy }
      mlflow: { condition: service_healthy }
      dask-worker: { condition: service_started }

  # It restarts until the first night has made a champion.
  serve:
    <<: *tabgraph
    command: tabgraph serve ${TABGRAPH_MODEL:-churn} --host 0.0.0.0 --port 5001
    environment: { MLFLOW_TRACKING_URI: "http://mlflow:5000" }
    ports: ["127.0.0.1:5001:5001"]
    depends_on: { mlflow: { condition: service_healthy } }
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:5001/health')"]
      interval: 10s
      start_period: 60s

  dask-scheduler:
    <<: *tabgraph
    command: dask scheduler --host 0.0.0.0 --port 8786 --no-dashboard --dashboard-address 127.0.0.1:0

  dask-worker:
    <<: *tabgraph
    command: dask worker tcp://dask-scheduler:8786 --nthreads 1 --memory-limit 0 --no-dashboard
    environment:
      OMP_NUM_THREADS: "1"
      POLARS_MAX_THREADS: "1"
    volumes: ["shared:/shared"]
    deploy: { replicas: 2 }
    depends_on: [dask-scheduler]

volumes:
  artifacts:
  postgres:
  shared:

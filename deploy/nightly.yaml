# tabgraph schedule nightly.yaml
name: churn
source: data/customers      # relative to this file
data:
  target: churned
  key: customer_id
schedule:
  cron: "0 2 * * *"
  timezone: Europe/Berlin
keep_versions: 30

scoring:
  source: data/active.parquet
  out: ${TABGRAPH_HOME}/scores/churn.parquet
  schedule:
    cron: "0 6 * * *"
    timezone: Europe/Berlin

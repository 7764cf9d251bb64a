# Deployments for a work pool whose workers have tabgraph installed. From this folder:
#   prefect --no-prompt deploy --all
name: tabgraph

# Where a worker finds the settings file.
pull:
  - prefect.deployments.steps.set_working_directory:
      directory: /project

deployments:
  - name: churn
    entrypoint: tabgraph.flows.train.train
    parameters: { settings: nightly.yaml }
    schedules: [{ cron: "0 2 * * *", timezone: Europe/Berlin }]
    concurrency_limit: { limit: 1, collision_strategy: CANCEL_NEW }
    work_pool: { name: tabgraph }

  - name: churn
    entrypoint: tabgraph.flows.score.score
    parameters: { settings: nightly.yaml }
    schedules: [{ cron: "0 6 * * *", timezone: Europe/Berlin }]
    concurrency_limit: { limit: 1, collision_strategy: CANCEL_NEW }
    work_pool: { name: tabgraph }

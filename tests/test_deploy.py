import tomllib
from importlib import import_module
from pathlib import Path

import yaml

from tabgraph.cli.options import settings_from
from tabgraph.flows.deployments import deployments

DEPLOY = Path(__file__).parents[1] / "deploy"


def test_ports_are_published_on_loopback_alone_and_there_is_no_default_password():
    services = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]
    assert {name: service["ports"] for name, service in services.items() if "ports" in service} == {
        "prefect": ["127.0.0.1:4200:4200"],
        "mlflow": ["127.0.0.1:5000:5000"],
        "serve": ["127.0.0.1:5001:5001"],
    }
    environments = (service.get("environment", {}).items() for service in services.values())
    (password,) = {value for pairs in environments for name, value in pairs if "PASSWORD" in name}
    assert password.startswith("${POSTGRES_PASSWORD:?")


def test_the_image_is_built_once_and_links_lead_to_a_published_port():
    services = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]
    ours = [service for service in services.values() if service["image"] == "tabgraph"]
    assert sum("build" in service for service in ours) == 1
    assert {service["pull_policy"] for service in ours} == {"never"}
    published = services["mlflow"]["ports"][0].rpartition(":")[0]
    assert services["worker"]["environment"]["TABGRAPH_MLFLOW_UI_URL"] == f"http://{published}"


def test_the_work_pool_runs_what_the_example_settings_schedule():
    served = deployments(DEPLOY / "nightly.yaml", settings_from(DEPLOY / "nightly.yaml", None))
    pooled = yaml.safe_load((DEPLOY / "prefect.yaml").read_text())["deployments"]
    for ours, theirs in zip(served, pooled, strict=True):
        module, _, function = theirs["entrypoint"].rpartition(".")
        assert getattr(import_module(module), function).name == ours.flow_name
        schedule = ours.schedules[0].schedule
        assert theirs["schedules"] == [{"cron": schedule.cron, "timezone": schedule.timezone}]


def test_the_wheel_lists_every_package():
    root = DEPLOY.parent
    listed = tomllib.loads((root / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    files = (file.relative_to(root) for file in (root / "tabgraph").rglob("*.*"))
    found = {".".join(file.parent.parts) for file in files if file.suffix in (".py", ".html")}
    assert set(listed) == found | {"tabgraph.flows", "tabgraph.tasks"}

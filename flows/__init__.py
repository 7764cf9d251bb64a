"""Prefect flows: the order of the steps, and nothing else."""

from tabgraph.services.environment import switch_off_telemetry

switch_off_telemetry()

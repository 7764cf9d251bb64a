"""Prefect flows: the order of the steps, and nothing else."""

from tabgraph.runtime.environment import switch_off_telemetry

switch_off_telemetry()

"""Alerts, metrics, health checks and status: how the installation is doing."""

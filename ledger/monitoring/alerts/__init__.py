"""Alerts: `conditions` finds trouble, `evaluate` turns it into alerts, and `notify` sends those to each channel."""

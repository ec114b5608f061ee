"""Alerts: `conditions` finds trouble, `watch` decides what is news, and `telling` takes the news to each channel."""

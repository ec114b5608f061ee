"""Destinations: their settings, and what admins and operators do to them."""

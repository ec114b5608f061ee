"""Delivery: claims due records, sends them in batches and settles the replies."""

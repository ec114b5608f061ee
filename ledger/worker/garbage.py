"""Tunes Python's garbage collector for a process that delivers."""

import gc


def collect_seldom() -> None:
    """A round makes thousands of short-lived objects, and each collection would also walk all of Django's."""
    gc.freeze()
    gc.set_threshold(50_000)

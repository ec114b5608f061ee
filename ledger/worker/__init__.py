"""The list of background work, and the slots that a process runs it in."""

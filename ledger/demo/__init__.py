"""A made-up shop whose records go through the real intake and delivery code to the sandbox."""

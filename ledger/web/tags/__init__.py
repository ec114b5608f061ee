"""Template tags and filters. As builtins of the dashboard, they hide no library of a host project."""

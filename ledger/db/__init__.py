"""Database tools that know no table: set-based statements, steps, keyset paging and snapshots."""

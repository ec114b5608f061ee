"""Looking after the store: verify, retention, erase, restore and move."""

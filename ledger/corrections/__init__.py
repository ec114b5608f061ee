"""Support's side: editing payloads exactly, one at a time, by a rule, or through a spreadsheet."""

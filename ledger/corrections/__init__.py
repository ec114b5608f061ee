"""Corrections: support's exact edits to payloads, one at a time, by a rule, or through a spreadsheet."""

"""The only code that changes a record. Each verb edits locked rows; `Change.save` keeps all else in step."""

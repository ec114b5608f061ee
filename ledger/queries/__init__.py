"""Reading the ledger: filters, causes, ageing, search and export."""

"""The REST API. docs/integration.md describes it, and /api/v1/docs lists every endpoint."""

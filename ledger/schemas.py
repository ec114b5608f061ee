"""Checks payloads against a destination's JSON Schema."""

from functools import lru_cache
from typing import Any

import jsonschema_rs

from ledger import payloads
from ledger.errors import Flaw, Problem


@lru_cache(maxsize=256)
def validator(schema: str) -> Any:
    try:
        # Offline, or a $ref could read local files. Masked, as viewers see errors but not payloads.
        return jsonschema_rs.validator_for(
            payloads.parse(schema), offline=True, validate_formats=True, mask="the value"
        )
    except (Flaw, ValueError, jsonschema_rs.ReferencingError) as error:
        raise Problem(f"That is not a usable JSON Schema: {str(error).splitlines()[0]}") from None


def flaws(schema: str, document: Any) -> list[Flaw]:
    checker = validator(schema)
    try:
        return [] if checker.is_valid(document) else [_flaw(error) for error in checker.iter_errors(document)]
    except ValueError as error:
        return [Flaw("SchemaViolation", f"The payload cannot be checked against the schema: {error}.")]


def _flaw(error: Any) -> Flaw:
    path = [str(step) for step in error.instance_path]
    message = error.message
    if error.kind.name == "required":
        path.append(error.kind.property)
        message = "a value is required"
    field = ".".join(path)
    return Flaw("SchemaViolation", f"{field or 'payload'}: {message}", field)

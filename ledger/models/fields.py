"""Column types and lookups that the tables share."""

from typing import TYPE_CHECKING, Any

from django.apps import AppConfig
from django.db import models
from django.db.models.lookups import Exact

from ledger.db import sets

if TYPE_CHECKING:
    TextField = models.TextField[Any, Any]
    BooleanField = models.BooleanField[bool, bool]
else:
    TextField, BooleanField = models.TextField, models.BooleanField


class KeyField(TextField):
    """Text in byte order on both databases, so that one index serves equality and prefix ranges."""

    def db_parameters(self, connection: Any) -> Any:
        return {**super().db_parameters(connection), "collation": "C" if connection.vendor == "postgresql" else None}


class FlagField(BooleanField):
    """A boolean for the condition of a partial index. SQL always tests it as `flag` or `NOT flag`.

    SQLite uses such an index only if the query spells the condition alike, and from 6.1 Django writes `flag = 1`.
    """


@FlagField.register_lookup
class FlagIs(Exact):
    def as_sql(self, compiler: Any, connection: Any) -> Any:
        if not isinstance(self.rhs, bool):
            return super().as_sql(compiler, connection)
        column, params = self.process_lhs(compiler, connection)
        return column if self.rhs else f"NOT {column}", params


class Among(models.Lookup):
    """`in` for any number of integers or texts, passed as one parameter."""

    lookup_name = "among"
    prepare_rhs = False

    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, Any]:
        column, params = self.process_lhs(compiler, connection)
        condition, values = sets.among(column, self.rhs)
        return condition, (*params, values)


def register_lookups(app: AppConfig) -> None:
    """Gives `among` to the ledger's own fields. On Django's field classes, it would reach a host project's too."""
    for model in app.get_models():
        for field in model._meta.fields:
            field.register_lookup(Among)


# Options for a foreign key with no constraint and no index. On tables with a row for each record, each would cost
# more than the write itself. `verify` proves these links instead, and the tables declare the indexes they need.
LOOSE: dict[str, Any] = {"on_delete": models.DO_NOTHING, "db_constraint": False, "db_index": False}

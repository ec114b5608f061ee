"""The copy of a target's own rules, as a JSON Schema."""

from django.db import models

from ledger.db import sets

# By digest, so that a schema's text is fetched and compiled once in a process.
_texts: dict[int, str] = {}
MOST_CACHED = 64


class TargetSchema(models.Model):
    """What `Provider.describe` last gave. It is kept off the destination's row, which every delivery round reads."""

    destination = models.OneToOneField("Destination", models.CASCADE, primary_key=True, related_name="+")
    digest = models.BigIntegerField(default=0)
    asked_at = models.DateTimeField()  # When a read last began, which bounds their rate.
    read_at = models.DateTimeField(null=True)  # When the last one that got an answer began.
    # The records that it has made invalid are being checked again, as far as this ID. Null when all have been.
    rechecked_to = models.BigIntegerField(null=True)
    text = models.TextField(default="")

    @classmethod
    def text_of(cls, destination_id: int) -> str:
        found = sets.ids("FROM ledger_targetschema WHERE destination_id = %s", [destination_id], "digest")
        if (text := _texts.get(found[0] if found else 0)) is None:
            own = cls.objects.filter(destination=destination_id)
            if len(_texts) >= MOST_CACHED:
                _texts.clear()
            digest, text = own.values_list("digest", "text").first() or (0, "")
            _texts[digest] = text
        return text

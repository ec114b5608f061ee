from django.db import models


class Outgoing(models.Model):
    event_id = models.TextField(unique=True)
    payload = models.TextField()
    state = models.TextField(default="pending")


class Result(models.Model):
    outgoing = models.ForeignKey(Outgoing, models.CASCADE)
    request_id = models.TextField()
    code = models.TextField()
    message_id = models.TextField()

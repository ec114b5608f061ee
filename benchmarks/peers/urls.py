import json

from django.contrib import admin
from django.http import JsonResponse
from django.urls import path

from benchmarks.peers.models import Outgoing


def create(line):
    return Outgoing.objects.create(event_id=json.loads(line)["id"], payload=line)


def post_outgoing(request):
    return JsonResponse({"id": create(request.body.decode()).pk})


urlpatterns = [path("outgoing", post_outgoing), path("admin/", admin.site.urls)]

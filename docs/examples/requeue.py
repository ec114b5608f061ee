import json
import os
from urllib.request import Request, urlopen

HEADERS = {"Authorization": f"Bearer {os.environ['BATCHOPS_TOKEN']}", "Content-Type": "application/json"}


def post(path, body):
    with urlopen(Request(f"{os.environ['BATCHOPS_URL']}/api/v1{path}", json.dumps(body).encode(), HEADERS)) as response:
        return json.load(response)


preview = post("/actions", {"verb": "requeue", "filters": {"destination": "orders", "state": "exhausted"}})
print(preview["summary"])
print(post(f"/actions/{preview['id']}/start", {"reason": "The queue is healthy again."})["summary"])

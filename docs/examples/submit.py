import json
import os
from urllib.parse import quote
from urllib.request import Request, urlopen

RECORDS = f"{os.environ['BATCHOPS_URL']}/api/v1/destinations/orders/records"
HEADERS = {"Authorization": f"Bearer {os.environ['BATCHOPS_TOKEN']}", "Content-Type": "application/json"}

orders = [{"id": "2027/0001", "total": 12.5}, {"total": 3}]
with urlopen(Request(RECORDS, json.dumps(orders).encode(), HEADERS)) as response:
    for answer in json.load(response)["results"]:
        print(answer["line"], answer["result"], answer["reason"] or "")

with urlopen(Request(f"{RECORDS}/{quote('2027/0001', safe='')}", headers=HEADERS)) as response:
    print(json.load(response)["state"])

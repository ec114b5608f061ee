"""Commands over many records, beside the time it takes to deliver them."""

from benchmarks.rig import STORES, heading, inside, report, seconds


def run(rig):
    count = rig.size(50_000)
    for store in STORES:
        heading(f"Commands over {count:,} records on {store}, starting the program included")
        with rig.sandbox() as sandbox, rig.installation(store) as site:
            site.add_destination("orders", "sqs", **sandbox.settings(), max_attempts=1)
            inside(site, "benchmarks.history:failed", "orders", count, 1)
            took = {
                name: seconds(lambda words=words: site.run(*words, timeout=900))
                for name, words in {
                    "requeue": ("requeue", "orders", "--yes", "--all-at-once"),
                    "drain": ("drain",),
                    "export": ("export", "orders"),
                    "export as CSV": ("export", "orders", "--format", "csv"),
                    "verify": ("verify",),
                    "status": ("status",),
                }.items()
            }
            assert sandbox.stats()["accepted"] == count
        for name, time in took.items():
            report(name, f"{time:.1f} s", took["drain"] / time, "as fast as drain", 3 if name == "requeue" else None)

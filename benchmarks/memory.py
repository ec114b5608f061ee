"""Peak memory of each long job, at one size and at ten times that."""

import re
from pathlib import Path

from benchmarks.rig import heading, inside, orders, report

TARGET = "under 250 MB, and flat"


def peak(process, until=None):
    """In MB, from Linux's own high-water mark."""
    marks = [0]

    def look():
        if not process.running:
            return not until
        status = Path(f"/proc/{process.pid}/status").read_text()
        marks.extend(int(found) for found in re.findall(r"VmHWM:\s*(\d+)", status))
        return until and until()

    process.wait_until(look, timeout=1800)
    assert process.stop() == 0, process.log
    return max(marks) / 1024


def peaks(rig, count):
    with rig.sandbox() as sandbox, rig.installation("SQLite") as site:
        site.add_destination("orders", "sqs", **sandbox.settings(), max_attempts=1)
        inside(site, "benchmarks.history:failed", "orders", count // 2, 1)
        path = site.folder / "orders.jsonl"
        with path.open("w") as file:
            file.writelines(f"{line}\n" for line in orders(count))
        total = count + count // 2
        return {
            "submit": peak(site.start("submit", "orders", path)),
            "requeue of half as many": peak(site.start("requeue", "orders", "--yes", "--all-at-once")),
            "worker": peak(site.start(module="batchops.embedded"), lambda: sandbox.stats()["accepted"] == total),
            "export": peak(site.start("export", "orders")),
            "verify": peak(site.start("verify")),
        }


def run(rig):
    count = rig.size(20_000)
    heading(f"Peak memory on SQLite, at {count:,} and at {10 * count:,} records")
    small, large = peaks(rig, count), peaks(rig, 10 * count)
    for name in small:
        report(name, f"{small[name]:.0f}, {large[name]:.0f} MB", large[name] / small[name], "the smaller", TARGET)

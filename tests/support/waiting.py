import time


def wait_until(condition, timeout=60, *, every=0.05, explain=None):
    """Returns the first true value of `condition()`. `explain()` adds to the error, such as a log."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            code = getattr(condition, "__code__", None)
            what = f"{code.co_name} at {code.co_filename}:{code.co_firstlineno}" if code else condition
            raise TimeoutError(f"Waited {timeout} s for {what}.\n{explain() if explain else ''}")
        time.sleep(every)
    return value

"""For `perf script --itrace=b -s`: counts the taken branches, which is the least that a script can do with each."""
branches = 0


def process_event(sample: dict[str, object]) -> None:
    global branches
    branches += 1


def trace_end() -> None:
    print(branches)

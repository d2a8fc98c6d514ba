from lab.report import Outcome


def add_stall(outcome):
    """Return `outcome` as if the machine had stalled for 0.8 s while its task ran."""
    events = outcome.record["events"]
    sent_at = next(event["t"] for event in events if event["kind"] == "sent")
    stall = {"kind": "stall", "t": sent_at + 0.9, "seconds": 0.8}
    events = sorted([*events, stall], key=lambda event: event["t"])
    return Outcome({**outcome.record, "events": events})

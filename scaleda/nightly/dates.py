"""The dates that `--date` and `--until` name."""

from datetime import UTC, date, datetime, timedelta

from scaleda.errors import ScaledaError


def date_range(first: str, last: str | None) -> list[date]:
    """The dates from `first` to `last`. Each is YYYY-MM-DD, "today" or "yesterday"."""
    start, end = _date(first), _date(last or first)
    if end < start:
        raise ScaledaError(f"--until {end} is before --date {start}.")
    return [start + timedelta(days) for days in range((end - start).days + 1)]


def _date(text: str) -> date:
    if text in ("today", "yesterday"):
        return datetime.now(UTC).date() - timedelta(text == "yesterday")
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise ScaledaError(f"Write the date {text!r} as YYYY-MM-DD, today or yesterday.") from None

import pandas as pd
import pyarrow as pa
import pytest

from scaleda.inputs.dates import as_dates


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2026-03-01", "2026-03-01"),
        (" 2026/03/01 23:59", "2026-03-01"),
        ("2026-03-01 8:00 PM", "2026-03-01"),
        ("2026-03-01T23:59:59.999Z", "2026-03-01"),
        ("2026-03-01 23:59:59 UTC", "2026-03-01"),
        ("2026-03-01T00:30:00+01:00", "2026-02-28"),
        ("2026-03-01 05:29:59.5 +0530", "2026-02-28"),
        ("2026-03-01 05:30:00 +0530 IST", "2026-03-01"),
        ("2026-12-31 20:00:00-05", "2027-01-01"),
        ("2026-03-01 8:00 pm GMT-5", "2026-03-02"),
        ("2026-03-01 23:00 CST", None),
        ("2026-02-30", None),
        ("2026-02-29", None),
        ("2026-13-01", None),
        ("01/03/2026", None),
        (None, None),
    ],
)
def test_a_text_falls_on_its_date_in_utc(text, expected):
    assert as_dates(pa.array([text], pa.string()), "at").cast(pa.string()).to_pylist() == [expected]


@pytest.mark.parametrize("zone", ["Asia/Kolkata", "America/Los_Angeles", "UTC"])
def test_times_fall_on_the_same_dates_in_a_csv_as_in_parquet(zone):
    times = pd.Series(pd.date_range("2026-03-07", periods=200, freq="23min", tz=zone))
    written = pa.array(times.to_csv(index=False, header=False).splitlines())
    assert as_dates(written, "at") == as_dates(pa.array(times), "at")

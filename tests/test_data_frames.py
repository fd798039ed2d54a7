"""DataFrames and their values as items."""

from helpers import (
    need_module,
    rows,
)
from test_exports import export


def test_a_data_frame_is_its_rows_and_pandas_values_are_plain_ones():
    need_module("pandas")
    import pandas as pd
    import pyarrow

    day = pd.Timestamp("2026-01-02 03:04:05")
    frame = pd.DataFrame({"n": pd.array([1, None]), "at": [day, pd.NaT], "x": [0.5, None]})
    plain = [{"n": 1, "at": "2026-01-02T03:04:05", "x": 0.5}, {"n": None, "at": None, "x": None}]
    twice = pd.DataFrame([[1, 2]], columns=["a", "a"], index=pd.Index(["k"], name="sku"))
    values = {"utc": day.tz_localize("UTC"), "ns": day.as_unit("ns").to_numpy(), "for": pd.Timedelta(days=1)}
    yielded = [frame, frame.iloc[0], {"in": frame}, twice, values, pyarrow.table({"a": [1]}), frame[:0]]
    assert export(yielded, "o.jsonl").ok
    assert rows("o.jsonl") == [
        *plain,
        plain[0],
        {"in": plain},
        {"sku": "k", "a": 1, "a_2": 2},
        {"utc": "2026-01-02T03:04:05Z", "ns": "2026-01-02T03:04:05", "for": "P1D"},
        {"a": 1},
    ]

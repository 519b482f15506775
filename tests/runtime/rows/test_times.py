from datetime import UTC, datetime

import pytest

from reflexion_graph.runtime.rows.times import read_time

MOMENT = datetime(2027, 1, 31, 14, 30, tzinfo=UTC)


@pytest.mark.parametrize(
    "written",
    [
        "2027-01-31T14:30:00Z",
        "2027-01-31 15:30+01:00",
        "2027-01-31 14:30:00 UTC",
        "2027-01-31T14:30",
        "31.01.2027 14:30",
        "1/31/2027 2:30 PM",
        "31/01/2027 14:30:00",
        MOMENT.timestamp(),
        str(int(MOMENT.timestamp() * 1000)),
    ],
)
def test_each_form_is_the_same_moment(written):
    assert read_time(written, "at") == MOMENT


@pytest.mark.parametrize(
    ("written", "cause"), [("01/02/2027", "day or the month"), ("soon", "not a time"), (46418, "not a time")]
)
def test_an_unclear_time_is_refused(written, cause):
    with pytest.raises(ValueError, match=cause):
        read_time(written, "at")

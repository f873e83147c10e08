"""Windows of time, against DuckDB's own calendar."""

from datetime import UTC, datetime, timedelta

from hypothesis import given
from hypothesis import strategies as st

from lakana.sql import constants
from lakana.tables.grid import Every, Grid

ZONES = ["UTC", "Europe/Berlin", "America/Sao_Paulo", "America/Havana", "Asia/Kathmandu"]
CHANGES = [
    datetime(2017, *day, tzinfo=UTC) for day in ((2, 19), (3, 12), (10, 15), (10, 29), (11, 5))
]


@given(
    st.sampled_from(Every),
    st.sampled_from(ZONES),
    st.sampled_from(CHANGES),
    st.integers(-100, 100),
)
def test_each_moment_is_in_one_window_which_is_the_calendars(every, zone, near, quarters):
    grid, moment = Grid(every, zone), near + timedelta(minutes=15 * quarters)
    number = grid.number(moment)
    assert grid.start(number) <= moment < grid.start(number + 1)
    assert grid.overlapping(grid.start(number), grid.start(number + 1)) == range(number, number + 1)
    ((first,),) = constants.evaluate(
        f"SELECT date_trunc('{every}', timezone('{zone}', TIMESTAMPTZ '{moment}'))::TIMESTAMP"
    )
    local = grid.window(range(number, number + 1)).start.replace(tzinfo=None)
    assert local == first if every is Every.HOUR else local.date() == first.date()

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from tabgraph.report.plots import Plot, Series


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.lists(st.floats(-1e30, 1e30, width=64) | st.just(np.nan), min_size=1, max_size=6))
def test_any_values_land_inside_the_plot_with_a_few_ticks(values):
    series = Series("", range(len(values)), values)
    plot = Plot("x", "y", [series])
    places = [*plot.y([v for v in values if v == v]), *(place for place, _ in plot.y.ticks)]
    assert all(0 <= place <= plot.height for place in places)
    assert 1 <= len(plot.y.ticks) <= 8
    assert "nan" not in plot.path(series, "line")


def test_ticks_are_round_and_stand_where_their_values_do():
    axis = Plot("x", "y", [Series("", [12_000, 480_000], [0, 1])]).x
    assert axis.ticks == [(axis(n * 1_000), f"{n}k" if n else "0") for n in range(0, 401, 100)]

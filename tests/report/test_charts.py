import re

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

from lightsac.report import figures
from lightsac.report.learning_curves import LearningCurve, mean_curve


def curve(steps, values):
    return LearningCurve(np.array(steps, float), np.array(values, float))


def test_seeds_evaluated_at_different_steps_are_averaged_where_all_have_data():
    steps, mean, sd = mean_curve([curve([0, 20], [0, 4]), curve([10, 20, 30], [4, 4, 9])])
    assert (steps.tolist(), mean.tolist()) == ([10, 20], [3, 4])
    assert sd == pytest.approx([2**0.5, 0])


def test_seeds_that_share_no_steps_give_one_point():
    steps, mean, _ = mean_curve([curve([10], [1]), curve([30], [5])])
    assert (steps.tolist(), mean.tolist()) == ([20], [3])


def test_a_step_lies_at_the_seeds_mean_time_even_if_logged_on_another_row():
    clocks = [curve([0, 20], [0, 20]), curve([0, 20], [0, 60])]
    seconds, mean, _ = mean_curve([curve([10, 20], [1, 2]), curve([10, 20], [3, 4])], clocks)
    assert (seconds.tolist(), mean.tolist()) == ([20, 40], [2, 3])


def test_a_method_without_the_x_axis_is_named(write_run, report):
    write_run([1, 2], logged={"updates": [0, 400]})
    write_run(algo="peer")
    result = report(x="updates")
    assert [(line.name, line.x.tolist()) for line in result.charts[0].lines] == [("sac", [0, 400])]
    assert result.notes == ["Not drawn, since metrics.csv has no updates: peer on Hopper-v5."]


def test_a_figure_is_vector_art_of_the_asked_width_with_truetype_fonts(write_run, files):
    write_run([1, 2])
    written = files(5.5)
    pdf, svg = (written[f"paper/hopper-v5-return.{kind}"] for kind in ("pdf", "svg"))
    assert re.search(rb"/MediaBox \[ 0 0 396 ", pdf) and b'width="396pt"' in svg
    assert b"/FontFile2" in pdf and b"/Type3" not in pdf
    assert b"/Subtype /Image" not in pdf and b"<image" not in svg


@pytest.mark.parametrize("width", [2, 3.25])
def test_ten_long_names_fit_and_differ_without_colour(write_run, report, width):
    for number in range(10):
        write_run([number, 10_000], algo=f"{number} {'WIDE_NAME ' * number}", env="SomeLong/" * 9)
    (chart,) = report().charts
    styles = dict(zip([line.name for line in chart.lines], figures.LINE_STYLES, strict=True))
    with figures.matplotlib.style.context(figures.STYLE):
        figure = figures.draw_chart(chart, styles, width)
        FigureCanvasAgg(figure).draw()
        drawn = figure.get_tightbbox()
        (axes,) = figure.axes
        assert not figure.legends[0].get_window_extent().overlaps(axes.get_tightbbox())
    assert drawn.x0 >= 0 and drawn.y0 >= 0 and drawn.x1 <= width and drawn.y1 <= figure.get_figheight()
    assert axes.bbox.height / figure.dpi > 0.4 * width
    assert len({line.get_marker() for line in axes.lines}) == 10


def test_a_narrow_legend_breaks_between_the_parts_of_a_name():
    assert figures.wrapped("sac algo.normalize_observations=false", 80) == "sac algo.normalize_\nobservations=false"
    assert figures.wrapped("sac algo.penalty_weight=0.25", 100) == "sac algo.\npenalty_weight=0.25"


def test_tasks_whose_names_make_one_file_name_each_get_a_file(write_run, report, files):
    for env in ("../A", "a", "漢字"):
        write_run(env=env)
    result = report()
    assert {name for name in files() if name.endswith(".pdf")} == {
        "paper/a-return.pdf",
        "paper/a-return-2.pdf",
        "paper/return.pdf",
    }
    assert "lacks 字漢" in result.notes[0]

import tracemalloc
from pathlib import Path

import pytest

from lightsac.core.errors import UserError
from lightsac.run import curve
from lightsac.run.metrics_file import MetricsFile, series


def test_rows_take_no_memory_while_they_are_written_widened_or_cut_back():
    path = Path("metrics.csv")
    metrics = MetricsFile(path, 0)
    tracemalloc.start()
    for step in range(1500):
        metrics.append({"step": step} | {f"loss/{index}": 0.5 for index in range(10)})
    metrics.append({"step": 1500, "late": 2.0})
    resumed = MetricsFile(path, 1400)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 500_000  # the rows would take 2 MB
    resumed.append({"step": 1400, "late": 3.0})
    assert len(resumed) == 1401 and series(path, "late") == ([1400], [3.0])
    assert series(path, "loss/9") == ([*range(1400)], [0.5] * 1400)


def test_a_figure_has_a_line_for_each_seed():
    files = {f"seed {seed}": Path(f"{seed}.csv") for seed in (0, 1)}
    for seed, path in enumerate(files.values()):
        MetricsFile(path, 0).append({"step": 10, "critic/q": 5.0, "eval/return_mean": seed + 0.5})
    for metric, expected in {None: [0.5, 1.5], "critic/q": [5, 5]}.items():
        (axes,) = curve.figure(files, "a title", "updates", None, metric).axes
        assert [line.get_ydata()[0] for line in axes.lines] == expected
    curve.figure({"alone": files["seed 0"]}, "$", "updates", 1.0).savefig("curve.png")
    with pytest.raises(UserError, match="Did you mean critic/q"):
        curve.figure(files, "a title", "updates", None, "critic/Q")

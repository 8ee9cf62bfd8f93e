import csv
from datetime import datetime, timedelta

import numpy as np
import pytest


@pytest.fixture
def write_month():
    """A plant whose valve and fan follow its readings exactly. Returns the rows that it wrote."""

    def write_month(
        file, order=None, modes=("Eco", "Boost", "Night"), temps=(16, 24), price=(0.2, 0.2), rows=120, minutes=15
    ):
        random, start, month = np.random.default_rng(0), datetime(2025, 3, 14), []
        for step in range(rows):
            temp, cost, mode = (
                round(random.uniform(*temps), 2),
                round(random.uniform(*price), 3),
                modes[step % len(modes)],
            )
            month.append(
                {
                    "Timestamp": f"{start + timedelta(minutes=minutes * step):%d/%m/%Y %H:%M}",
                    "Zone Temp (°C)": temp,
                    "Price": cost,
                    "Mode": mode,
                    "Valve (%)": round(50 + 5 * (20 - temp) - 100 * (cost - 0.2) + 10 * (mode == "Boost"), 2),
                    "Fan": "ON" if temp > 20 else "OFF",
                    "reward": -abs(temp - 21),
                }
            )
        with open(file, "w", newline="", encoding="utf-8") as opened:
            writer = csv.DictWriter(opened, order or list(month[0]))
            writer.writeheader()
            writer.writerows(month)
        return month

    return write_month

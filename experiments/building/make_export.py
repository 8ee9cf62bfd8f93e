"""Writes a made-up export of a one-zone office, as a building's historian would: a folder of daily CSV files.

python experiments/building/make_export.py export --days 120

The zone has two heat stores, air and walls, and a radiator valve under a noisy PI controller. The export has no
reward and no episodes. It has the usual faults: outages, dead cells, a sentinel, a frozen sensor, and a valve
feedback that gives the action away.
"""

import argparse
import csv
from collections import defaultdict
from collections.abc import Callable
from datetime import date, datetime, timedelta
from pathlib import Path

import numpy as np

STEP_HOURS = 0.25
STEPS_PER_DAY = 96
HEATER_KW = 12.0
SETPOINTS = {"Occupied": 21.5, "Standby": 20.0, "Night": 18.0}
# Each column's digits after the decimal mark.
COLUMNS = {
    "Zone Temp (°C)": 2,
    "Outdoor Temp (°C)": 1,
    "Solar (W/m²)": 0,
    "Price (EUR/kWh)": 3,
    "Mode": None,
    "Valve (%)": 1,
    "Valve Feedback (%)": 1,
}


def mode_at(moment: datetime) -> str:
    if not 5 <= moment.hour < 20:
        return "Night"
    return "Occupied" if moment.weekday() < 5 and 7 <= moment.hour < 18 else "Standby"


def next_temperatures(air: float, walls: float, outdoor: float, heat_kw: float) -> tuple[float, float]:
    """Air holds 2 kWh/K and the walls 25. They exchange 0.9 kW/K, and lose 0.12 and 0.15 kW/K to the outside."""
    exchange = 0.9 * (walls - air)
    return (
        air + STEP_HOURS * (exchange + 0.12 * (outdoor - air) + heat_kw) / 2,
        walls + STEP_HOURS * (-exchange + 0.15 * (outdoor - walls)) / 25,
    )


def simulate(
    start: datetime,
    days: int,
    random: np.random.Generator,
    control: Callable[[dict], float] | None = None,
    noise: float = 0.12,
) -> list[dict]:
    """`control` gives the valve in percent for a row's readings, in place of the PI controller and its `noise`."""
    air, walls, weather, clouds, integral, rows = 19.0, 17.0, 0.0, 0.5, 0.3, []
    for step in range(days * STEPS_PER_DAY):
        moment = start + timedelta(hours=step * STEP_HOURS)
        hour, mode = moment.hour + moment.minute / 60, mode_at(moment)
        weather = 0.997 * weather + random.normal(0, 0.22)
        clouds = np.clip(clouds + random.normal(0, 0.04), 0, 1)
        season = -np.cos(2 * np.pi * (moment.timetuple().tm_yday - 20) / 365)
        outdoor = 9 + 7 * season + 3 * np.sin(2 * np.pi * (hour - 9) / 24) + weather
        solar = max(0.0, np.sin(np.pi * (hour - 7.5) / 9)) * (450 + 200 * season) * (1 - 0.8 * clouds)
        price = 0.18 + 0.12 * (7 <= hour < 10 or 17 <= hour < 20) - 0.06 * (hour < 5)
        measured = air + random.normal(0, 0.03)
        error = SETPOINTS[mode] - measured
        integral = np.clip(integral + 0.02 * error, 0, 1)
        valve = float(np.clip(0.2 * error + integral + random.normal(0, noise), 0, 1))
        row = {"Timestamp": moment, **dict(zip(COLUMNS, (measured, outdoor, solar, price, mode), strict=False))}
        valve = control(row) / 100 if control else valve
        rows.append(row | {"Valve (%)": 100 * valve, "Valve Feedback (%)": 100 * valve + random.normal(0, 0.4)})
        gains = 0.004 * solar + 0.8 * (mode == "Occupied") + random.normal(0, 0.15)
        air, walls = next_temperatures(air, walls, outdoor, HEATER_KW * valve + gains)
    return rows


def damage(rows: list[dict], random: np.random.Generator) -> list[dict]:
    count = len(rows)
    frozen = rows[count // 3 : count // 3 + 60]
    for row in frozen:
        row["Outdoor Temp (°C)"] = frozen[0]["Outdoor Temp (°C)"]
    faults = {"Zone Temp (°C)": "", "Outdoor Temp (°C)": -9999.0, "Solar (W/m²)": "Bad"}
    for column, cell in faults.items():
        for first in random.integers(count, size=1 + count // 2500):
            for row in rows[first : first + random.integers(1, 5)]:
                row[column] = cell
    recorded = np.ones(count, bool)
    for share, length in ((0.2, 9), (0.55, min(250, count // 10)), (0.8, 30)):
        recorded[int(share * count) : int(share * count) + length] = False
    return [row for row, kept in zip(rows, recorded, strict=True) if kept]


def write(rows: list[dict], folder: Path) -> int:
    """With semicolons, decimal commas and day-first dates, as a European system saves them."""
    days: dict[date, list[list[str]]] = defaultdict(list)
    for row in rows:
        cells = [
            row[name] if isinstance(row[name], str) else f"{row[name]:.{digits}f}".replace(".", ",")
            for name, digits in COLUMNS.items()
        ]
        days[row["Timestamp"].date()].append([f"{row['Timestamp']:%d.%m.%Y %H:%M}", *cells])
    folder.mkdir(parents=True, exist_ok=True)
    for day, lines in days.items():
        with (folder / f"office_{day}.csv").open("w", encoding="utf-8-sig", newline="") as file:
            title = [f"Trend export: Office, {day:%d.%m.%Y}"]
            csv.writer(file, delimiter=";").writerows([title, ["Timestamp", *COLUMNS], *lines])
    return len(days)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--days", type=int, default=120)
    parser.add_argument("--start", type=datetime.fromisoformat, default=datetime(2024, 11, 1), metavar="YYYY-MM-DD")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if arguments.days < 2:
        parser.error("--days must be 2 or more")
    random = np.random.default_rng(arguments.seed)
    rows = damage(simulate(arguments.start, arguments.days, random), random)
    print(f"Wrote {len(rows):,} rows to {write(rows, arguments.folder)} files in {arguments.folder}")


if __name__ == "__main__":
    main()

"""Medians, ratios and the table."""

import platform
import re
from pathlib import Path
from statistics import median, quantiles
from typing import Any

from arithmetic import flops_per_step
from cases import Case, Contender
from measure import Measurement


def processor(device: str) -> str:
    found = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    host = found[1] if found else platform.machine()
    if model := re.search(r"cpu family\s*: (\d+)\s+model\s*: (\d+)", Path("/proc/cpuinfo").read_text()):
        host += f" (family {model[1]}, model {model[2]})"  # a virtual machine's name may not tell generations apart
    if device == "cpu":
        return host
    import torch  # only after the timing: a forked contender's peak memory starts at this process's size

    return f"{torch.cuda.get_device_name()} with {host}"


def ratio_quartiles(baseline: list[float], other: list[float]) -> list[float]:
    """Of `baseline` over `other`, paired by round."""
    return quantiles([a / b for a, b in zip(baseline, other, strict=True)], method="inclusive")


def case_rows(
    name: str, case: Case, measured: dict[Contender, Measurement], matmul_rate: float
) -> list[dict[str, Any]]:
    baseline = case.contenders[0] if len(case.contenders) > 1 else None
    return [
        {
            "case": name,
            "algo": case.algo,
            "hidden": case.hidden,
            "contender": who.name,
            "milliseconds": median(run.milliseconds),
            "baseline": baseline and baseline.name,
            "speed_quartiles": baseline and ratio_quartiles(measured[baseline].milliseconds, run.milliseconds),
            "peak_megabytes": run.peak_megabytes,
            "matmul_share": flops_per_step(case, who) / (median(run.milliseconds) / 1000) / matmul_rate,
            "versions": run.versions,
        }
        for who, run in measured.items()
    ]


def merged(earlier: list[dict[str, Any]], results: dict[str, Any]) -> list[dict[str, Any]]:
    """Cases that were not run again stay, with the description of their machine."""
    again = {row["case"] for row in results["rows"]}
    kept = (table | {"rows": [row for row in table["rows"] if row["case"] not in again]} for table in earlier)
    return [results, *(table for table in kept if table["rows"])]


def as_markdown(results: dict[str, Any]) -> str:
    extra = f" lightsac runs with {' '.join(results['overrides'])}." if results["overrides"] else ""
    rate = results["matmul_gflops"]
    lines = [
        f"{results['processor']}; device: {results['device']}; threads: {results['threads']}; "
        f"rounds: {results['rounds']}. Matrix products run at {rate:.0f} GFLOP/s.{extra}",
        "",
        "| Case | Contender | ms per step and seed | Speed | Its quartiles | Peak RAM, MB | Matmul share |",
        "|---|---|--:|--:|--:|--:|--:|",
    ]
    for row in results["rows"]:
        speed = row["speed_quartiles"]
        cells = [
            f"{row['algo']}, {row['hidden'][0]} x {len(row['hidden'])}",
            row["contender"],
            f"{row['milliseconds']:.3g}",
            f"{speed[1]:.2f}x {row['baseline']}" if speed else "no peer",
            f"{speed[0]:.2f} to {speed[2]:.2f}" if speed else "",
            f"{row['peak_megabytes']:.0f}",
            f"{row['matmul_share']:.0%}",
        ]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines) + "\n"

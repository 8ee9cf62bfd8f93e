"""One HTML file for an operator, with its plots inside."""

import base64
import io
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib.style
import numpy as np
from jinja2 import Environment, StrictUndefined
from matplotlib.figure import Figure

from lightsac.core.messages import activity
from lightsac.core.text import printable
from lightsac.policy.actor import Actor
from lightsac.policy.names import signals
from lightsac.review import figures
from lightsac.review.modelled import Modelled
from lightsac.review.rows import Rows, action_values
from lightsac.review.shadow import Shadow
from lightsac.tables.time_text import shown_duration

TEMPLATE = Path(__file__).with_name("page.html.jinja")
SIGNATURE = b'<meta name="generator" content="lightsac review">'
CLOSE_UP = 288  # rows
STYLE = {"text.parse_math": False, "font.size": 8, "axes.spines.top": False, "axes.spines.right": False}
WORSE = 1.5  # times the held-out error, from which the page says that the models no longer fit


@dataclass(frozen=True)
class Page:
    html: str
    findings: list[str]
    supported: np.ndarray


def review_page(actor: Actor, later: Rows, modelled: Modelled | str, about: dict[str, str]) -> Page:
    """`modelled` may be the reason why there are no models."""
    near = later.close_up(CLOSE_UP)
    shadow = Shadow.of(actor, later, near.start)
    period = (later.spec.names or {}).get("period")
    values: dict[str, Any] = {
        "about": about | ({"One step": shown_duration(period)} if period else {}),
        "findings": [_support_finding(shadow), *_limit_findings(later)],
        "reasons": shadow.reasons.most_common(),
        "actions": _action_table(later, shadow),
        "left_out": max(len(signals(later.spec, "observation")) - figures.MOST_READINGS, 0)
        + max(len(signals(later.spec, "action")) - figures.MOST_ACTIONS, 0),
        "why_no_models": modelled if isinstance(modelled, str) else None,
    }
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings(), activity("Drawing"):
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # the tables show every name
        values["shadow"] = _image(figures.shadow_figure(later, shadow, near))
        if isinstance(modelled, Modelled):
            fits, in_charge = modelled.fits(), modelled.in_charge(actor, shadow.state, near)
            values["findings"] += [
                f"The models predict {fit.signal.name} {fit.one_step / fit.held_out:.1f} times worse than on the "
                "training log. The plant may have changed: train again with the later log included."
                for fit in fits
                if fit.one_step > WORSE * fit.held_out > 0
            ]
            values |= {"fits": fits, "horizon": modelled.horizon, "exogenous": modelled.plant.exogenous}
            values["in_charge"] = _image(figures.in_charge_figure(later, near, modelled.moved, *in_charge))
            values["forecasts"] = _image(figures.forecast_figure(later, near, modelled))
            values["responses"] = _image(figures.response_figure(modelled))
    templates = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, finalize=_shown)
    html = templates.from_string(TEMPLATE.read_text("utf-8")).render(values)
    return Page(html, values["findings"], shadow.supported)


def _support_finding(shadow: Shadow) -> str:
    supported, rows = int(shadow.supported.sum()), len(shadow.supported)
    finding = f"The training log supports {supported:,} of the {rows:,} readings."
    if shadow.reasons:
        finding += f" Of the other {1 - supported / rows:.1%}, most often {shadow.reasons.most_common(1)[0][0]}."
    return finding


def _limit_findings(rows: Rows) -> list[str]:
    limits, findings = (rows.spec.names or {}).get("limits") or {}, []
    for signal in signals(rows.spec, "observation"):
        low, high = limits.get(signal.name, (None, None))
        values = rows.vectors[:, signal.column]
        broken = (values < (-np.inf if low is None else low)) | (values > (np.inf if high is None else high))
        if broken.any():
            findings.append(f"Under the logged controller, {signal.name} broke its limit in {broken.sum():,} rows.")
    return findings


def _action_table(rows: Rows, shadow: Shadow) -> list[tuple[str, list[tuple[str, Any, Any]]]]:
    """For each action, some measures of what was done and of what the policy would have asked for."""
    every = (rows.steps.action.numpy(), shadow.actions, rows.action_before().numpy())
    done, asked, before = (action_values(rows.spec, actions) for actions in every)
    rates, goes_on, table = (rows.spec.names or {}).get("action_rate") or {}, rows.age > 0, []
    measures: list[tuple[str, Any, Any]]
    for signal in done:
        both = done[signal], asked[signal]
        if signal.choices:
            measures = [("the same choice", "", f"{np.mean(both[0] == both[1]):.0%}")]
        else:
            measures = [("mean", both[0].mean(), both[1].mean())]
            ranges = [f"{x.min():.4g} to {x.max():.4g}" for x in both]
            measures.append(("range", ranges[0], ranges[1]))
        if not signal.choices and goes_on.any():
            moves = [np.abs(x - before[signal])[goes_on] for x in both]
            allowed = f" ({rates[signal.name]:g} is allowed)" if signal.name in rates else ""
            measures.append(("mean move from the action in force", moves[0].mean(), moves[1].mean()))
            measures.append((f"largest move{allowed}", moves[0].max(), moves[1].max()))
        table.append((signal.name, measures))
    return table


def _shown(value: Any) -> Any:
    if isinstance(value, float | np.floating):
        return f"{value:.4g}"
    return printable(value) if isinstance(value, str) else value


def _image(figure: Figure) -> str:
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=110)
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()

"""Two plants that were written after the first pass, and kept back while algo=sysid was mended."""

# ruff: noqa: RUF012
import numpy as np
from plant import Chance, Loop, Plant, Values, delayed, lag


class Extractor(Plant):
    """Five stages of counter-current extraction, in steps of six minutes. The analyser is six steps late."""

    observed = ("Raffinate", "Target", "Liquid")
    bounds = {"Gas": (5, 16)}
    reward = "-abs(lead(Raffinate) - Target)"
    loops = (Loop("Gas", "Raffinate", "Target", -10, 20, 9, forward=("Liquid", 10, 0.5)),)
    rate = (1.5,)
    limits = (("Raffinate", None, 0.3),)

    def first_state(self, chance: Chance) -> Values:
        return {"Raffinate": 0.17, "Target": 0.17, "Liquid": 10, "feed": 0.6, "x": [0.3] * 5, "y": [0.3] * 5}

    def step(self, state: Values, action: Values, chance: Chance) -> None:
        x, y, liquid, gas = state["x"], state["y"], state["Liquid"] / 5, action["Gas"] / 5
        for _ in range(3):
            moved = [5 * (a - b**2) for a, b in zip(x, y, strict=True)]
            above, below = [state["feed"], *x[:-1]], [*y[1:], 0.05]
            x = [x[i] + (liquid * (above[i] - x[i]) - moved[i]) / 30 for i in range(5)]
            y = [y[i] + (gas * (below[i] - y[i]) + moved[i]) / 30 for i in range(5)]
        state.update(x=x, y=y, Raffinate=delayed(state, "analyser", x[-1], 6) + chance.normal(0.001))
        state["Liquid"] = chance.drift(state["Liquid"], 120, 0.6, mean=10)
        state["feed"] = chance.drift(state["feed"], 600, 0.015, mean=0.6)
        state["Target"] = chance.jump(state["Target"], 200, 0.13, 0.21)


class Dryer(Plant):
    """Two slow, coupled loops of second order, with dead times of 3 to 13 steps."""

    observed = ("Moisture", "Exhaust", "MoistureTarget", "ExhaustTarget", "Throughput")
    bounds = {"Fuel": (20, 80), "Air": (20, 80)}
    reward = "-abs(lead(Moisture) - MoistureTarget) - 0.2 * abs(lead(Exhaust) - ExhaustTarget)"
    loops = (
        Loop("Fuel", "Moisture", "MoistureTarget", -2.5, 45, 50, forward=("Throughput", 30, 1)),
        Loop("Air", "Exhaust", "ExhaustTarget", -0.5, 35, 50, forward=("MoistureTarget", 10, 2)),
    )
    rate = (6, 6)
    limits = (("Exhaust", None, 108),)
    rows = 16_000

    def first_state(self, chance: Chance) -> Values:
        return dict(zip(self.observed, (10, 90, 10, 90, 30), strict=True)) | {"wetness": 0}

    def step(self, state: Values, action: Values, chance: Chance) -> None:
        fuel, air, load = action["Fuel"] - 50, action["Air"] - 50, state["Throughput"] - 30 + state["wetness"]
        drying = lag(state, "fm", fuel, -0.2, 35, 13) + lag(state, "am", air, -0.06, 25, 10)
        heating = lag(state, "fe", fuel, 0.6, 30, 6) + lag(state, "ae", air, -0.8, 20, 3)
        moisture = lag(state, "bed", drying + lag(state, "lm", load, 0.3, 30, 12), 1, 8, 0)
        state["Moisture"] = 10 * np.exp(moisture / 10) + chance.normal(0.04)
        state["Exhaust"] = 90 + lag(state, "duct", heating - 0.3 * load, 1, 5, 0) + chance.normal(0.15)
        state["Throughput"] = chance.drift(state["Throughput"], 200, 2, mean=30)
        state["wetness"] = chance.drift(state["wetness"], 700, 1)
        state["MoistureTarget"] = chance.jump(state["MoistureTarget"], 350, 8.5, 11.5)
        state["ExhaustTarget"] = chance.jump(state["ExhaustTarget"], 350, 85, 95)


NARROW = {"extractor": Extractor(), "dryer": Dryer()}

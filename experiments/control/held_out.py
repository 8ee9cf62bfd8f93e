"""The plants that were run only after the methods were fixed. README.md gives their sources."""

# ruff: noqa: RUF012
import numpy as np
from plant import Chance, Loop, Plant, Values, delayed, lag


class Evaporator(Plant):
    """Newell and Lee's evaporator, in steps of a minute: three coupled loops, of which the level integrates."""

    observed = ("Level", "Solids", "Pressure", "Target", "Feed")
    bounds = {"Product": (0, 4), "Steam": (100, 300), "Water": (100, 400)}
    reward = "-abs(lead(Solids) - Target) - 0.3 * abs(lead(Pressure) - 50.5) - 2 * abs(lead(Level) - 1)"
    loops = (
        Loop("Product", "Level", 1, -2, 60, 2, forward=("Target", 25, 0.05)),
        Loop("Steam", "Solids", "Target", 1.5, 40, 194.7, forward=("Feed", 10, 25)),
        Loop("Water", "Pressure", 50.5, -12, 30, 208, forward=("Feed", 10, 60)),
    )
    noise = 0.02
    rate = (0.3, 15, 25)
    limits = (("Level", 0.6, 1.4),)
    rows = 15_000

    def first_state(self, chance: Chance) -> Values:
        seen = dict(zip(self.observed, (1, 25, 50.5, 25, 10), strict=True))
        return seen | {"level": 1, "solids": 25, "pressure": 50.5, "feed solids": 5}

    def step(self, state: Values, action: Values, chance: Chance) -> None:
        feed, solids, pressure = state["Feed"], state["solids"], state["pressure"]
        liquid = 0.5616 * pressure + 0.3126 * solids + 48.43
        heat = 0.16 * (feed + 50) * (0.1538 * action["Steam"] + 90 - liquid)
        vapour = (heat - 0.07 * feed * (liquid - 40)) / 38.5
        condensed = 6.84 * (0.507 * pressure + 55 - 25) / (1 + 6.84 / (0.14 * action["Water"])) / 38.5
        state["level"] = np.clip(state["level"] + (feed - vapour - action["Product"]) / 20, 0, 2)
        state["solids"] = solids + (feed * state["feed solids"] - action["Product"] * solids) / 20
        state["pressure"] = pressure + (vapour - condensed) / 4
        state["Level"] = state["level"] + chance.normal(0.003)
        state["Solids"] = delayed(state, "analyser", state["solids"], 3) + chance.normal(0.08)
        state["Pressure"] = state["pressure"] + chance.normal(0.05)
        state["Feed"] = chance.drift(feed, 150, 0.2, mean=10)
        state["feed solids"] = chance.drift(state["feed solids"], 400, 0.15, mean=5)
        state["Target"] = chance.jump(state["Target"], 300, 22, 28)


class FourTanks(Plant):
    """Each pump fills mostly the other's tank, through an upper one, in steps of ten seconds."""

    observed = ("Level1", "Level2", "Level3", "Level4", "Target1", "Target2")
    bounds = {"Pump1": (4, 13), "Pump2": (4, 13)}
    reward = "-abs(lead(Level1) - Target1) - abs(lead(Level2) - Target2)"
    loops = (
        Loop("Pump1", "Level2", "Target2", 10, 20, 9, forward=("Target1", 0.29, 5)),
        Loop("Pump2", "Level1", "Target1", 10, 20, 9, forward=("Target2", 0.35, 5)),
    )
    rate = (1, 1)
    limits = (("Level3", None, 0.95),)

    def first_state(self, chance: Chance) -> Values:
        levels = (0.29, 0.35, 0.6, 0.3)
        return dict(zip(self.observed, (*levels, 0.29, 0.35), strict=True)) | {"levels": levels, "wear": 0}

    def step(self, state: Values, action: Values, chance: Chance) -> None:
        first, second = 0.00085 * action["Pump1"] * (1 + state["wear"]), 0.00095 * action["Pump2"]
        holes = zip((0.0035, 0.003, 0.002, 0.0025), state["levels"], strict=True)
        out = [area * np.sqrt(2 * 9.81 * level) for area, level in holes]
        into = (0.2 * first + out[2], 0.2 * second + out[3], 0.8 * second, 0.8 * first)
        state["levels"] = [np.maximum(h + 10 * (a - b), 0) for h, a, b in zip(state["levels"], into, out, strict=True)]
        for number, level in enumerate(state["levels"], 1):
            state[f"Level{number}"] = level + chance.normal(0.001)
        state["wear"] = chance.drift(state["wear"], 700, 0.03)
        state["Target1"] = chance.jump(state["Target1"], 150, 0.24, 0.34)
        state["Target2"] = chance.jump(state["Target2"], 150, 0.29, 0.41)


class Fractionator(Plant):
    """The top and side loops of Shell's heavy oil fractionator, in steps of 1.9 minutes: dead times of 7 to 15."""

    observed = ("Top", "Side", "TopTarget", "SideTarget", "Duty")
    bounds = {"TopDraw": (-0.5, 0.5), "SideDraw": (-0.5, 0.5)}
    reward = "-abs(lead(Top) - TopTarget) - abs(lead(Side) - SideTarget)"
    loops = (
        Loop("TopDraw", "Top", "TopTarget", 0.12, 30, 0, forward=("Duty", 0, 0.7)),
        Loop("SideDraw", "Side", "SideTarget", 0.15, 32, 0, forward=("TopTarget", 0, 0.2)),
    )
    rate = (0.1, 0.1)
    limits = (("Top", -0.9, 0.9),)
    rows = 20_000

    def first_state(self, chance: Chance) -> Values:
        return dict.fromkeys((*self.observed, "crude"), 0)

    def step(self, state: Values, action: Values, chance: Chance) -> None:
        inputs = (action["TopDraw"], action["SideDraw"], state["Duty"] + state["crude"])
        responses = {  # gain, time constant and dead time, in minutes
            "Top": ((4.05, 50, 27), (1.77, 60, 28), (5.88, 50, 27)),
            "Side": ((5.39, 50, 18), (5.72, 60, 14), (6.9, 40, 15)),
        }
        for name, row in responses.items():
            state[name] = chance.normal(0.01)
            for index, (gain, slow, dead) in enumerate(row):
                state[name] = state[name] + lag(
                    state, f"{name}{index}", inputs[index], gain, slow / 1.9, round(dead / 1.9)
                )
        state["Duty"] = chance.drift(state["Duty"], 150, 0.05)
        state["crude"] = chance.drift(state["crude"], 600, 0.025)
        state["TopTarget"] = chance.jump(state["TopTarget"], 300, -0.3, 0.3)
        state["SideTarget"] = chance.jump(state["SideTarget"], 300, -0.3, 0.3)


class Heaters(Plant):
    """The Temperature Control Lab's two heaters, in steps of ten seconds. They cannot cool, so they saturate. The
    sensors lag and are coarse, and the room's temperature is hidden."""

    observed = ("T1", "T2", "Target1", "Target2")
    bounds = {"Heater1": (0, 100), "Heater2": (0, 100)}
    reward = "-abs(lead(T1) - Target1) - abs(lead(T2) - Target2)"
    loops = (
        Loop("Heater1", "T1", "Target1", 3, 15, 35, forward=("Target2", 41, 0.3)),
        Loop("Heater2", "T2", "Target2", 4, 15, 40, forward=("Target1", 44, 0.3)),
    )
    limits = (("T1", None, 60),)
    rows = 10_000

    def first_state(self, chance: Chance) -> Values:
        seen = dict(zip(self.observed, (44, 41, 44, 41), strict=True))
        return seen | {"heater1": 44, "heater2": 41, "sensor1": 44, "sensor2": 41, "room": 23}

    def step(self, state: Values, action: Values, chance: Chance) -> None:
        def flux(source: np.ndarray, sink: np.ndarray) -> np.ndarray:
            return 10 * (source - sink) + 0.9 * 5.67e-8 * ((source + 273.15) ** 4 - (sink + 273.15) ** 4)

        across = 2e-4 * flux(state["heater2"], state["heater1"])
        for i, watts in ((1, 0.01 * action["Heater1"] + across), (2, 0.0075 * action["Heater2"] - across)):
            heater = state[f"heater{i}"]
            state[f"heater{i}"] = heater + 10 * (watts + 1e-3 * flux(state["room"], heater)) / 2
            state[f"sensor{i}"] = state[f"sensor{i}"] + 0.4 * (heater - state[f"sensor{i}"])
            state[f"T{i}"] = 0.32 * np.round((state[f"sensor{i}"] + chance.normal(0.1)) / 0.32)
        state["room"] = chance.drift(state["room"], 400, 1.5, mean=23)
        state["Target1"] = chance.jump(state["Target1"], 100, 32, 56)
        state["Target2"] = chance.jump(state["Target2"], 100, 32, 50)


class CSTR(Plant):
    """An exothermic stirred tank, run a little below the temperature at which it ignites, in steps of 12 seconds."""

    observed = ("Reactant", "Temperature", "Target", "Inlet")
    bounds = {"Coolant": (286, 302)}
    reward = "-abs(lead(Reactant) - Target)"
    loops = (Loop("Coolant", "Reactant", "Target", -25, 6, 296, forward=("Target", 0.915, 40)),)
    rate = (2,)
    limits = (("Temperature", None, 332),)

    def first_state(self, chance: Chance) -> Values:
        return {"Reactant": 0.92, "Temperature": 319, "Target": 0.92, "Inlet": 350, "a": 0.92, "heat": 319, "feed": 1}

    def step(self, state: Values, action: Values, chance: Chance) -> None:
        a, heat = state["a"], state["heat"]
        for _ in range(4):
            reacted = a * (1 - np.exp(-0.05 * 7.2e10 * np.exp(-8750 / heat)))
            a = a - reacted + 0.05 * (state["feed"] - a)
            heat = heat + 5e4 / 239 * reacted + 0.05 * (state["Inlet"] - heat + 500 / 239 * (action["Coolant"] - heat))
        state.update(a=a, heat=heat, Temperature=heat + chance.normal(0.1))
        state["Reactant"] = delayed(state, "analyser", a, 1) + chance.normal(0.001)
        state["Inlet"] = chance.drift(state["Inlet"], 60, 1.5, mean=350)
        state["feed"] = chance.drift(state["feed"], 500, 0.006, mean=1)
        state["Target"] = chance.jump(state["Target"], 100, 0.89, 0.94)


NARROW = {
    "evaporator": Evaporator(),
    "four_tanks": FourTanks(),
    "fractionator": Fractionator(),
    "heaters": Heaters(),
    "cstr": CSTR(),
}

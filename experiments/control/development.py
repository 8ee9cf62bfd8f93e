"""The plants on which the methods were developed. README.md gives their sources."""

# ruff: noqa: RUF012
import numpy as np
from plant import Chance, Loop, Plant, Values, delayed, lag


class Tank(Plant):
    """An integrating level behind a valve with ten steps of dead time. The draw is measured, and a leak is not."""

    observed = ("Level", "Target", "Draw")
    bounds = {"Valve": (0, 100)}
    reward = "-abs(lead(Level) - Target)"
    loops = (Loop("Valve", "Level", "Target", 1.2, 150, 55, forward=("Draw", 45, 0.5)),)
    rate = (8,)
    limits = (("Level", None, 78),)
    rows = 15_000

    def first_state(self, chance: Chance) -> Values:
        return {"Level": 55, "level": 55, "Target": 55, "Draw": 45, "leak": 0}

    def step(self, state: Values, action: Values, chance: Chance) -> None:
        inflow = 100 * (delayed(state, "pipe", action["Valve"], 10) / 100) ** 1.3
        state["level"] = np.clip(state["level"] + 0.02 * (inflow - state["Draw"] - state["leak"]), 0, 100)
        state["Level"] = state["level"] + chance.normal(0.08)
        state["Draw"] = chance.drift(state["Draw"], 150, 7, mean=45)
        state["leak"] = chance.drift(state["leak"], 800, 3)
        state["Target"] = chance.jump(state["Target"], 250, 42, 66)


class WoodBerry(Plant):
    """A distillation column with two coupled loops and dead times of 1 to 8 steps of a minute."""

    observed = ("Top", "Bottom", "TopTarget", "BottomTarget", "Feed")
    bounds = {"Reflux": (1.7, 2.2), "Steam": (1.46, 1.96)}
    reward = "-pow(lead(Top) - TopTarget, 2) - pow(lead(Bottom) - BottomTarget, 2)"
    loops = (
        Loop("Reflux", "Top", "TopTarget", 0.15, 12, 1.95, forward=("BottomTarget", 1.5, 0.1)),
        Loop("Steam", "Bottom", "BottomTarget", -0.04, 24, 1.71, forward=("Feed", 2.45, 0.2)),
    )
    noise = 0.02
    rate = (0.06, 0.06)

    def first_state(self, chance: Chance) -> Values:
        return {"Top": 96.25, "Bottom": 1.5, "TopTarget": 96.25, "BottomTarget": 1.5, "Feed": 2.45, "fouling": 0}

    def step(self, state: Values, action: Values, chance: Chance) -> None:
        reflux, steam, feed = action["Reflux"] - 1.95, action["Steam"] - 1.71 + state["fouling"], state["Feed"] - 2.45
        top = lag(state, "rt", reflux, 12.8, 16.7, 1) + lag(state, "st", steam, -18.9, 21, 3)
        bottom = lag(state, "rb", reflux, 6.6, 10.9, 7) + lag(state, "sb", steam, -19.4, 14.4, 3)
        state["Top"] = 96.25 + top + lag(state, "ft", feed, 3.8, 14.9, 8) + chance.normal(0.02)
        state["Bottom"] = 1.5 + bottom + lag(state, "fb", feed, 4.9, 13.2, 3) + chance.normal(0.02)
        state["Feed"] = chance.drift(state["Feed"], 80, 0.08, mean=2.45)
        state["fouling"] = chance.drift(state["fouling"], 500, 0.015)
        state["TopTarget"] = chance.jump(state["TopTarget"], 200, 95.75, 96.75)
        state["BottomTarget"] = chance.jump(state["BottomTarget"], 200, 1.1, 1.9)


class VanDeVusse(Plant):
    """A -> B -> C and 2A -> D at 130 °C. More flow first washes the product out, and then makes more of it. The
    catalyst drifts, and the analyser is two steps late."""

    observed = ("Product", "Target", "Strength")
    bounds = {"Flow": (5, 30)}
    reward = "-abs(lead(Product) - Target)"
    loops = (Loop("Flow", "Product", "Target", 6, 8, 14, forward=("Target", 0.85, 15)),)
    rate = (3,)
    limits = (("Product", 0.6, None),)

    def first_state(self, chance: Chance) -> Values:
        return {"Product": 0.87, "Target": 0.85, "Strength": 5.1, "a": 1.2, "b": 0.87, "catalyst": 0}

    def step(self, state: Values, action: Values, chance: Chance) -> None:
        flow, a, b = action["Flow"], state["a"], state["b"]
        k1, k2, k3 = 39.6 * np.exp(state["catalyst"]), 39.6, 5.43  # per hour
        for _ in range(2):
            a, b = (
                a + 0.002 * (flow * (state["Strength"] - a) - k1 * a - k3 * a**2),
                b + 0.002 * (k1 * a - (flow + k2) * b),
            )
        state.update(a=a, b=b, Product=delayed(state, "analyser", b, 2) + chance.normal(0.003))
        state["Strength"] = chance.drift(state["Strength"], 100, 0.12, mean=5.1)
        state["catalyst"] = chance.drift(state["catalyst"], 600, 0.04)
        state["Target"] = chance.jump(state["Target"], 120, 0.74, 0.96)


class DMSD(Plant):
    """NeoRL-2's two masses between springs and dampers, in episodes of 100 steps."""

    observed = ("X1", "X2", "V1", "V2", "Target1", "Target2")
    bounds = {"Force1": (-1, 1), "Force2": (-1, 1)}
    reward = "-ln(abs(lead(X1) - Target1) + 0.01) - ln(abs(lead(X2) - Target2) + 0.01)"
    loops = tuple(Loop(f"Force{i}", f"X{i}", f"Target{i}", 1, 20, 0, 3, (f"Target{i}", 0, 0.1)) for i in (1, 2))
    noise = 0.05
    rows, episode = 19_998, 100

    def first_state(self, chance: Chance) -> Values:
        spans = zip(self.observed, (0.25, 0.25, 0.1, 0.1, 1.5, 1.5), strict=True)
        return {"time": 0} | {name: chance.uniform(-span, span) for name, span in spans}

    def step(self, state: Values, action: Values, chance: Chance) -> None:
        old = dict(state)
        for i, other in ((1, 2), (2, 1)):
            x, v = old[f"X{i}"], old[f"V{i}"]
            force = 30 * action[f"Force{i}"] - 4 * x + 2 * old[f"X{other}"] - 8 * v + 4 * old[f"V{other}"]
            state[f"X{i}"], state[f"V{i}"] = x + 0.2 * v, v + 0.2 * force / 20
        state["time"] += 1
        if state["time"] == 50:
            again = chance.uniform() < 0.5
            for name in ("Target1", "Target2"):
                state[name] = np.where(again, chance.uniform(-1.5, 1.5), state[name])


class Building(Plant):
    """One heated zone, in steps of 15 minutes. The walls' temperature is hidden."""

    observed = ("Air", "Outside", "Sun", "Price", "Occupied", "DaySin", "DayCos")
    bounds = {"Heat": (0, 1)}
    reward = (
        "-Price * Heat * 7 / 12 - 0.03 * (pow(greatest(17 + 3.5 * Occupied - lead(Air), 0), 2)"
        " + pow(greatest(lead(Air) - 24, 0), 2))"
    )
    noise = 0.05
    tunings = 4

    def first_state(self, chance: Chance) -> Values:
        state = {"time": 0, "Air": 21, "walls": 20, "weather": 0, "cloud": 0, "market": 0, "Occupied": 0}
        return state | self.surroundings(state)

    def surroundings(self, state: Values) -> Values:
        hour = state["time"] / 4 % 24
        daylight = np.sin((hour - 7) * np.pi / 10) if 7 < hour < 17 else 0
        tariff = 0.4 if 16 <= hour < 20 else 0.12 if hour < 6 else 0.22
        return {
            "Outside": 4 + 4 * np.sin((hour - 9) * np.pi / 12) + state["weather"],
            "Sun": daylight / (1 + np.exp(state["cloud"])),
            "Price": tariff * np.exp(state["market"]),
            "DaySin": np.sin(hour * np.pi / 12),
            "DayCos": np.cos(hour * np.pi / 12),
        }

    def step(self, state: Values, action: Values, chance: Chance) -> None:
        air, walls, outside, sun, occupied = (state[name] for name in ("Air", "walls", "Outside", "Sun", "Occupied"))
        flow = 0.6 * (walls - air)  # kW
        gains = 7 * action["Heat"] + flow + 0.11 * (outside - air) + 1.2 * sun + 0.4 * occupied
        state["Air"] = air + gains / 4 / 1.2 + chance.normal(0.03)
        state["walls"] = walls + (0.04 * (outside - walls) + 0.6 * sun - flow) / 4 / 10
        state["Occupied"] = np.where(chance.uniform() < 0.3, float(7 <= state["time"] / 4 % 24 < 18), occupied)
        state["weather"] = chance.drift(state["weather"], 150, 3)
        state["cloud"] = chance.drift(state["cloud"], 30, 1.2)
        state["market"] = chance.drift(state["market"], 60, 0.15)
        state["time"] += 1
        state.update(self.surroundings(state))

    def control(self, reading: Values, memory: Values, tuning: np.ndarray) -> Values:
        goal = 21.5 + tuning[0] + tuning[1] * (1 - reading["Occupied"]) + 5 * tuning[2] * (reading["Price"] - 0.22)
        error = goal - reading["Air"]
        memory["sum"] = np.clip(memory.get("sum", 0.4) + 0.02 * error, 0, 1)
        return {"Heat": 0.25 * np.exp(0.4 * tuning[3]) * error + memory["sum"]}


class Reactor(Plant):
    """An exothermic reaction with valves for feed and coolant. The catalyst's activity is hidden, and the profit
    comes from a meter, so no expression of the observations gives it."""

    observed = ("Reactant", "Temperature", "Jacket", "Strength", "Inlet")
    meters = ("Profit",)
    bounds = {"Feed": (0, 1), "Coolant": (0, 1)}
    reward = "lead(Profit)"
    noise = 0.05
    tunings = 4

    def first_state(self, chance: Chance) -> Values:
        seen = {"Reactant": 0.3, "Temperature": 350, "Jacket": 325, "Strength": 1, "Inlet": 320, "Profit": 0}
        return seen | {"reactant": 0.3, "catalyst": 0}

    def step(self, state: Values, action: Values, chance: Chance) -> None:
        flow, coolant = 0.03 + 0.1 * action["Feed"], action["Coolant"]
        reactant, heat, jacket = state["reactant"], state["Temperature"], state["Jacket"]
        rate = 0.2 * np.exp(4000 * (1 / 350 - 1 / heat) + state["catalyst"])
        made, exchanged = reactant * (1 - np.exp(-rate)), 0.12 * (heat - jacket)
        state["reactant"] = reactant - made + flow * (state["Strength"] - reactant)
        state["Temperature"] = heat + 100 * made + flow * (state["Inlet"] - heat) - exchanged + chance.normal(0.15)
        state["Jacket"] = jacket + 0.8 * exchanged + (0.01 + 0.12 * coolant) * (290 - jacket)
        state["Reactant"] = state["reactant"] + chance.normal(0.005)
        state["Strength"] = chance.drift(state["Strength"], 60, 0.08, mean=1)
        state["Inlet"] = chance.drift(state["Inlet"], 100, 4, mean=320)
        state["catalyst"] = chance.drift(state["catalyst"], 300, 0.08)
        spoiled = 1 / (1 + np.exp((362 - heat) / 3))
        state["Profit"] = 20 * made * (1 - spoiled) - 14 * flow * reactant - 0.4 * coolant**2

    def control(self, reading: Values, memory: Values, tuning: np.ndarray) -> Values:
        return {
            "Feed": 0.45 + 0.12 * tuning[1] - (1 + tuning[2]) * (reading["Reactant"] - 0.3),
            "Coolant": 0.45 + 0.04 * np.exp(0.4 * tuning[3]) * (reading["Temperature"] - 348 - 5 * tuning[0]),
        }


class WideBuilding(Building):
    noise = 0.3


class WideReactor(Reactor):
    noise = 0.25


class Warehouse(Plant):
    """Perishable stock, ordered in 0 to 4 pallets of four that arrive two steps later. Demand has a weekly cycle and
    a hidden trend, and what cannot be served is lost."""

    observed = ("Stock", "Arriving", "Ordered", "Sales", "Price", "WeekSin", "WeekCos")
    meters = ("Cost",)
    bounds = {"Pallets": (0, 4)}
    reward = "-lead(Cost)"
    noise = 0.6  # the share of orders that are random
    tunings = 3
    discrete = True

    def first_state(self, chance: Chance) -> Values:
        seen = dict(zip(self.observed, (12, 8, 8, 7, 1, 0, 1), strict=True))
        return seen | {"Cost": 0, "time": 0, "trend": 0}

    def step(self, state: Values, action: Values, chance: Chance) -> None:
        pallets, rate = action["Pallets"], 7 * np.exp(state["trend"]) * (1 + 0.4 * state["WeekSin"])
        demand = np.maximum(np.round(rate + np.sqrt(rate) * chance.normal()), 0)
        stock = np.minimum(state["Stock"] + state["Arriving"], 60)
        sales = np.minimum(stock, demand)
        left = np.floor(0.95 * (stock - sales) + chance.uniform())
        state["Cost"] = 4 * pallets * state["Price"] + 2 * (pallets > 0) + 0.15 * left + 3 * (demand - sales)
        state.update(Stock=left, Arriving=state["Ordered"], Ordered=4.0 * pallets, Sales=sales, time=state["time"] + 1)
        state.update(WeekSin=np.sin(state["time"] * 2 * np.pi / 7), WeekCos=np.cos(state["time"] * 2 * np.pi / 7))
        state["trend"] = chance.drift(state["trend"], 30, 0.15)
        state["Price"] = np.exp(chance.drift(np.log(state["Price"]), 5, 0.25))

    def control(self, reading: Values, memory: Values, tuning: np.ndarray) -> Values:
        goal = 30 + 4 * tuning[0] - 12 * tuning[1] * (reading["Price"] - 1) + 3 * tuning[2] * reading["WeekCos"]
        return {"Pallets": np.round((goal - reading["Stock"] - reading["Arriving"] - reading["Ordered"]) / 4)}

    def disturb(self, action: Values, chance: Chance) -> Values:
        return {"Pallets": np.where(chance.uniform() < self.noise, np.floor(chance.uniform(0, 5)), action["Pallets"])}


class NarrowWarehouse(Warehouse):
    noise = 0.15  # the share of orders that are one pallet off

    def disturb(self, action: Values, chance: Chance) -> Values:
        return {"Pallets": action["Pallets"] + (chance.uniform() < self.noise) * np.sign(chance.normal())}


class Pendulum(Plant):
    """Gymnasium's pendulum under random torques. The controllers pump it up, and catch it near the top."""

    observed = ("Cos", "Sin", "Speed")
    bounds = {"Torque": (-2, 2)}
    reward = "-pow(atan2(Sin, Cos), 2) - 0.1 * pow(Speed, 2) - 0.001 * pow(Torque, 2)"
    tunings = 3
    rows, episode = 40_100, 400

    def first_state(self, chance: Chance) -> Values:
        angle = chance.uniform(-np.pi, np.pi)
        return {"Cos": np.cos(angle), "Sin": np.sin(angle), "Speed": chance.uniform(-1, 1), "angle": angle}

    def step(self, state: Values, action: Values, chance: Chance) -> None:
        speed = np.clip(state["Speed"] + 0.05 * (15 * state["Sin"] + 3 * action["Torque"]), -8, 8)
        angle = state["angle"] + 0.05 * speed
        state.update(Cos=np.cos(angle), Sin=np.sin(angle), Speed=speed, angle=angle)

    def control(self, reading: Values, memory: Values, tuning: np.ndarray) -> Values:
        lacking = 15 * (1 - reading["Cos"]) - reading["Speed"] ** 2 / 2
        catch = -4 * tuning[1] * reading["Sin"] - tuning[2] * reading["Speed"]
        return {"Torque": np.where(reading["Cos"] > 0.8, catch, 0.02 * tuning[0] * lacking * reading["Speed"])}

    def disturb(self, action: Values, chance: Chance) -> Values:
        return {"Torque": chance.uniform(-2, 2)}


NARROW = {
    "tank": Tank(),
    "wood_berry": WoodBerry(),
    "van_de_vusse": VanDeVusse(),
    "dmsd": DMSD(),
    "building": Building(),
    "reactor": Reactor(),
}
# These test only `select`.
OTHERS = {
    "building_wide": WideBuilding(),
    "reactor_wide": WideReactor(),
    "warehouse": NarrowWarehouse(),
    "warehouse_wide": Warehouse(),
    "pendulum": Pendulum(),
}

"""Three simulated plants, each with a narrow and a wide logging controller.

A state is a dict of arrays with one entry per copy of the plant. It holds more than a policy observes, the logging
controller's memory included.
"""

from abc import ABC, abstractmethod

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box, Discrete
from numpy.random import Generator

State = dict[str, np.ndarray]


def drift(value: np.ndarray, steps: float, spread: float, rng: Generator) -> np.ndarray:
    """One step of a process that forgets in about `steps`, and has the standard deviation `spread`."""
    kept = np.exp(-1 / steps)
    return kept * value + spread * np.sqrt(1 - kept**2) * rng.standard_normal(len(value))


def one_copy(**values: float) -> State:
    return {name: np.array([value], float) for name, value in values.items()}


class Plant(ABC):
    actions: Space
    tunings: int  # the numbers that `rule` takes

    @abstractmethod
    def first_state(self) -> State: ...

    @abstractmethod
    def observe(self, state: State) -> np.ndarray: ...

    @abstractmethod
    def step(self, state: State, action: np.ndarray, rng: Generator) -> np.ndarray:
        """Moves `state` on, and gives the reward. Its random draws do not depend on the action."""

    @abstractmethod
    def control(self, state: State, wide: bool, rng: Generator) -> np.ndarray:
        """The logging controller's action."""

    @abstractmethod
    def rule(self, observation: np.ndarray, tuning: np.ndarray) -> np.ndarray:
        """A controller without memory or noise. A tuning of zeros is close to the narrow logging controller."""


class Building(Plant):
    """One heated zone, in steps of 15 minutes. The walls' temperature is hidden, and so is the PI controller's sum."""

    actions, tunings = Box(0, 1, (1,)), 4

    def first_state(self) -> State:
        return one_copy(time=0, air=21, walls=20, weather=0, cloud=0, market=0, occupied=0, sum=0.4, wander=0)

    def surroundings(self, state: State) -> tuple[np.ndarray, ...]:
        hour = state["time"] / 4 % 24
        outside = 4 + 4 * np.sin((hour - 9) * np.pi / 12) + state["weather"]
        sun = np.maximum(np.sin((hour - 7) * np.pi / 10), 0) * (hour > 7) * (hour < 17) / (1 + np.exp(state["cloud"]))
        tariff = np.where((hour >= 16) & (hour < 20), 0.4, np.where(hour < 6, 0.12, 0.22))
        return hour, outside, sun, tariff * np.exp(state["market"])

    def observe(self, state: State) -> np.ndarray:
        hour, outside, sun, price = self.surroundings(state)
        angle = hour * np.pi / 12
        return np.stack([state["air"], outside, sun, price, state["occupied"], np.sin(angle), np.cos(angle)], 1)

    def step(self, state: State, action: np.ndarray, rng: Generator) -> np.ndarray:
        hour, outside, sun, price = self.surroundings(state)
        air, walls, occupied, heat = state["air"], state["walls"], state["occupied"], 7 * action[:, 0]  # kW
        flow = 0.6 * (walls - air)
        gains = heat + flow + 0.11 * (outside - air) + 1.2 * sun + 0.4 * occupied
        state["air"] = air + gains / 4 / 1.2 + 0.03 * rng.standard_normal(len(air))
        state["walls"] = walls + (0.04 * (outside - walls) + 0.6 * sun - flow) / 4 / 10
        wanted = (hour >= 7) & (hour < 18)
        state["occupied"] = np.where(rng.random(len(air)) < 0.3, wanted, occupied)
        state["weather"] = drift(state["weather"], 150, 3, rng)
        state["cloud"] = drift(state["cloud"], 30, 1.2, rng)
        state["market"] = drift(state["market"], 60, 0.15, rng)
        state["time"] = state["time"] + 1
        discomfort = np.maximum(np.where(occupied, 20.5, 17) - air, 0) ** 2 + np.maximum(air - 24, 0) ** 2
        return -price * heat / 3 / 4 - 0.03 * discomfort

    def control(self, state: State, wide: bool, rng: Generator) -> np.ndarray:
        state["wander"] = drift(state["wander"], 40, 0.6 * wide, rng)
        error = 21.5 + state["wander"] - state["air"]
        state["sum"] = np.clip(state["sum"] + 0.02 * error, 0, 1)
        noise = (0.3 if wide else 0.05) * rng.standard_normal(len(error))
        return np.clip(0.25 * error + state["sum"] + noise, 0, 1)[:, None]

    def rule(self, observation: np.ndarray, tuning: np.ndarray) -> np.ndarray:
        air, outside, sun, price, occupied, *_ = observation.T
        goal = 21.5 + tuning[0] + tuning[1] * (1 - occupied) + 5 * tuning[2] * (price - 0.22)
        load = (0.15 * (goal - outside) - 1.4 * sun - 0.4 * occupied) / 7
        return np.clip(load + 0.25 * np.exp(0.4 * tuning[3]) * (goal - air), 0, 1)[:, None]


class Warehouse(Plant):
    """Perishable stock, ordered in 0 to 4 pallets of four that arrive two steps later. Demand has a weekly cycle and
    a hidden trend, and what cannot be served is lost."""

    actions, tunings = Discrete(5), 3

    def first_state(self) -> State:
        return one_copy(time=0, stock=12, arriving=8, ordered=8, sales=7, trend=0, market=0)

    def observe(self, state: State) -> np.ndarray:
        angle = state["time"] * 2 * np.pi / 7
        seen = [state[name] for name in ("stock", "arriving", "ordered", "sales")]
        return np.stack([*seen, np.exp(state["market"]), np.sin(angle), np.cos(angle)], 1)

    def step(self, state: State, action: np.ndarray, rng: Generator) -> np.ndarray:
        copies = len(action)
        rate = 7 * np.exp(state["trend"]) * (1 + 0.4 * np.sin(state["time"] * 2 * np.pi / 7))
        demand = np.maximum(np.round(rate + np.sqrt(rate) * rng.standard_normal(copies)), 0)
        stock = np.minimum(state["stock"] + state["arriving"], 60)
        sales = np.minimum(stock, demand)
        left = np.floor(0.95 * (stock - sales) + rng.random(copies))
        cost = 4 * action * np.exp(state["market"]) + 2 * (action > 0) + 0.15 * left + 3 * (demand - sales)
        state.update(stock=left, arriving=state["ordered"], ordered=4.0 * action, sales=sales, time=state["time"] + 1)
        state["trend"] = drift(state["trend"], 30, 0.15, rng)
        state["market"] = drift(state["market"], 5, 0.25, rng)
        return -cost

    def control(self, state: State, wide: bool, rng: Generator) -> np.ndarray:
        usual = self.rule(self.observe(state), np.zeros(3))
        other = rng.integers(5, size=len(usual)) if wide else np.clip(usual + rng.choice([-1, 1], len(usual)), 0, 4)
        return np.where(rng.random(len(usual)) < (0.6 if wide else 0.15), other, usual)

    def rule(self, observation: np.ndarray, tuning: np.ndarray) -> np.ndarray:
        stock, arriving, ordered, _, price, _, season = observation.T
        goal = 30 + 4 * tuning[0] - 12 * tuning[1] * (price - 1) + 3 * tuning[2] * season
        return np.clip(np.round((goal - stock - arriving - ordered) / 4), 0, 4).astype(np.int64)


class Reactor(Plant):
    """A stirred tank with an exothermic reaction, and valves for feed and coolant. Product pays, unreacted feed and
    coolant cost, and heat spoils the batch. The catalyst's activity is hidden, and the analyser is noisy."""

    actions, tunings = Box(0, 1, (2,)), 4

    def first_state(self) -> State:
        return one_copy(reactant=0.3, reading=0.3, heat=350, jacket=325, strength=0, inlet=0, catalyst=0, wander=0)

    def observe(self, state: State) -> np.ndarray:
        return np.stack([state["reading"], state["heat"], state["jacket"], 1 + state["strength"], state["inlet"]], 1)

    def step(self, state: State, action: np.ndarray, rng: Generator) -> np.ndarray:
        flow, coolant = 0.03 + 0.1 * action[:, 0], action[:, 1]
        reactant, heat, jacket = state["reactant"], state["heat"], state["jacket"]
        rate = 0.2 * np.exp(4000 * (1 / 350 - 1 / heat) + state["catalyst"])
        made, exchanged = reactant * (1 - np.exp(-rate)), 0.12 * (heat - jacket)
        state["reactant"] = reactant - made + flow * (1 + state["strength"] - reactant)
        warming = 100 * made + flow * (320 + state["inlet"] - heat) - exchanged
        state["heat"] = heat + warming + 0.15 * rng.standard_normal(len(heat))
        state["jacket"] = jacket + 0.8 * exchanged + (0.01 + 0.12 * coolant) * (290 - jacket)
        state["reading"] = state["reactant"] + 0.005 * rng.standard_normal(len(heat))
        state["strength"] = drift(state["strength"], 60, 0.08, rng)
        state["inlet"] = drift(state["inlet"], 100, 4, rng)
        state["catalyst"] = drift(state["catalyst"], 300, 0.08, rng)
        spoiled = 1 / (1 + np.exp((362 - heat) / 3))
        return 20 * made * (1 - spoiled) - 14 * flow * reactant - 0.4 * coolant**2

    def control(self, state: State, wide: bool, rng: Generator) -> np.ndarray:
        state["wander"] = drift(state["wander"], 40, 0.8 * wide, rng)
        usual = self.rule(self.observe(state), np.outer([1, 0, 0, 0], state["wander"]))
        return np.clip(usual + (0.25 if wide else 0.05) * rng.standard_normal(usual.shape), 0, 1)

    def rule(self, observation: np.ndarray, tuning: np.ndarray) -> np.ndarray:
        reading, heat, *_ = observation.T
        feed = 0.45 + 0.12 * tuning[1] - (1 + tuning[2]) * (reading - 0.3)
        coolant = 0.45 + 0.04 * np.exp(0.4 * tuning[3]) * (heat - 348 - 5 * tuning[0])
        return np.clip(np.stack([feed, coolant], 1), 0, 1)


PLANTS = {"building": Building(), "warehouse": Warehouse(), "reactor": Reactor()}

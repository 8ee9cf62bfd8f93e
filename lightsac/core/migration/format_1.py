"""From a checkpoint of format 1 to one of format 2."""

from typing import Any

import torch

BUILT_IN = "lightsac."


def checkpoint_to_2(checkpoint: dict[str, Any]) -> None:
    about = checkpoint["lightsac"]
    algorithm = about.get("run", {}).get("config", {}).get("algo", {}).get("_target_", BUILT_IN)
    about["format_version"] = 2
    about["policy"] = {
        "algorithm": algorithm,
        "class": "lightsac.nets.heads.Policy",
        "layers": None,
        "form": about.pop("policy_form"),
        "net": checkpoint["hyper_parameters"]["net"],
        "stock": True if algorithm.startswith(BUILT_IN) else None,  # None: ask its algorithm first
    }
    if "optimizer_states" not in checkpoint:
        return
    about["training"] = {"ranks": [], "window": {"sums": {}, "counts": {}}, "compiled": False}
    if supervisor := checkpoint.get("callbacks", {}).pop("Supervisor", None):
        # One seed drew its noise from PyTorch's own generator.
        noise = [
            supervisor["generators"] or [x["torch"] if x["cuda"] is None else x["cuda"]] for x in supervisor["random"]
        ]
        ranks = [{"noise": own, "globals": x} for own, x in zip(noise, supervisor["random"], strict=True)]
        about["training"] |= {"ranks": ranks, "window": supervisor["averages"]}
        checkpoint["callbacks"] |= {
            "StepSchedule": {"handled": supervisor["handled"], "evaluation_is_owed": False},
            "RunRecorder": {"records": supervisor["records"], "seconds": supervisor["seconds"], "pending": {}},
        }
    for name, state in checkpoint.items():
        if isinstance(state, dict) and isinstance(state.get("ranks"), list) and name != "lightsac":
            state["updates"] = about["updates"]
            for own in state["ranks"]:
                if "rhythm" in own:
                    _online_from_1(own)


def _online_from_1(state: dict[str, Any]) -> None:
    state["buffer"] = state.pop("rhythm")
    acting, replay = state["acting"], state["buffer"]["replay"]
    lanes = acting.get("lanes", [])
    replay["open_rows"] = [replay["open_rows"].get(index, -1) for index in range(len(lanes))] or [-1]
    if not lanes:  # Ape-X
        state["acting"] = None
        return
    tallies = {name: torch.zeros(len(lanes), dtype=torch.float64) for name in ("running_return", "returns", "episodes")}
    tallies["earned"] = torch.tensor([lane["earned"] for lane in lanes], dtype=torch.float64)
    for run, returns in enumerate(acting["returns"]):
        tallies["returns"][run], tallies["episodes"][run] = sum(returns), len(returns)
    episodes = [lane | {"wrappers": []} for lane in lanes]
    state["acting"] = {"envs": {"episodes": episodes}, "noise": None, "tallies": tallies}
    state["acting"] |= {key: acting[key] for key in ("rngs", "state")}

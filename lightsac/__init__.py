"""Reinforcement learning on PyTorch Lightning. The names below are the whole public interface."""

from importlib import import_module
from typing import Any

# Imported on first use, so that `lightsac --help` answers without loading torch.
_HOMES = {
    "train": "run.handle",
    "load_run": "run.handle",
    "Run": "run.handle",
    "SAC": "algos.sac",
    "SACV": "algos.sac_v",
    "MME": "algos.mme",
    "DEMMESAC": "algos.demme",
    "CQL": "algos.cql",
    "CalQL": "algos.calql",
    "PPO": "algos.ppo",
    "TD3": "algos.td3",
    "DQN": "algos.dqn",
    "BC": "algos.bc",
    "TD3BC": "algos.td3_bc",
    "IQL": "algos.iql",
    "CrossQ": "algos.crossq",
    "TQC": "algos.tqc",
    "FlashSAC": "algos.flashsac",
    "ReBRAC": "algos.rebrac",
    "EDAC": "algos.edac",
    "FQL": "algos.fql",
    "SysID": "algos.sysid",
    "Algorithm": "algos.base",
    "OffPolicySettings": "settings.algo",
    "AlgorithmSettings": "settings.algo",
    "EntropySettings": "settings.algo",
    "Net": "settings.net",
    "normal": "core.randomness",
    "uniform": "core.randomness",
    "ActionDistribution": "nets.distribution",
    "Temperature": "nets.temperature",
    "Policy": "nets.heads",
    "Critic": "nets.heads",
    "CategoricalCritic": "nets.categorical",
    "RewardScaler": "nets.reward_scaler",
    "Simba": "nets.trunks",
    "Value": "nets.heads",
    "target_of": "nets.heads",
    "OfflineDataModule": "loop.offline",
    "ReplayDataModule": "loop.online",
    "Log": "datasets.log",
    "load_policy": "policy.trained",
    "select": "run.selecting",
    "make_report": "report.make",
    "make_review": "run.reviewing",
    "load_runs": "report.data_frame",
    "UserError": "core.errors",
    "RunEnded": "core.errors",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "callbacks":
        return import_module("lightsac.callbacks")
    if name not in _HOMES:
        raise AttributeError(f"module 'lightsac' has no attribute {name!r}")
    return getattr(import_module(f"lightsac.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__

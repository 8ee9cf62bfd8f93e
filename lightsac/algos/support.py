"""Which features exist, and which cannot be combined. Each algorithm lists those that it supports."""

from collections.abc import Collection

from lightsac.core.errors import UserError

FEATURES = {
    "online": "learning online (env=... without data=...)",
    "offline": "training on data alone",
    "mix": "mixing a log into online batches (data.mix)",
    "discrete": "discrete or hybrid actions",
    "encoder": "images or a custom encoder",
    "memory": "memory (net=gru, net=lstm)",
    "n_step": "n-step returns",
    "prioritized": "prioritised replay",
    "hindsight": "hindsight replay",
    "rewards": "learned rewards (curiosity, GAIL)",
    "seeds": "several seeds in one process (seeds=[...])",
    "ddp": "DDP (several devices or nodes)",
    "workers": "Ape-X workers (workers=N)",
}
EVERYTHING = frozenset(FEATURES)

_USE_MULTIRUN = "Run the seeds as a sweep instead: -m seed=0,1,2"
CONFLICTS = {
    ("online", "offline"): "A run either acts or only reads data",
    ("offline", "mix"): "Mixing makes a run online",
    ("offline", "rewards"): "Learned rewards guide acting, and an offline run does not act",
    ("offline", "workers"): "Workers act, and an offline run does not",
    ("offline", "hindsight"): "Relabelling needs the environment's rules, and a log has none",
    ("memory", "hindsight"): "Only single steps are relabelled",
    ("n_step", "hindsight"): "The later steps aimed at another goal",
    ("hindsight", "rewards"): "Reward models learn from the original goals",
    ("hindsight", "workers"): "Workers rank their steps under the original goal",
    ("ddp", "workers"): "Workers feed one learner process",
    ("encoder", "seeds"): f"Only stacked MLP layers train together. {_USE_MULTIRUN}",
    ("memory", "seeds"): f"Only stacked MLP layers train together. {_USE_MULTIRUN}",
    ("rewards", "seeds"): f"Reward models are not stacked. {_USE_MULTIRUN}",
    ("seeds", "ddp"): f"Both divide the work of one process. {_USE_MULTIRUN}",
    ("seeds", "workers"): f"Workers act for one policy. {_USE_MULTIRUN}",
}


def check(algorithm: str, supported: Collection[str], wanted: Collection[str]) -> None:
    if missing := [feature for feature in FEATURES if feature in wanted and feature not in supported]:
        fix = "Leave it out, or pick an algorithm from docs/reference.md"
        if missing == ["seeds"]:
            fix = _USE_MULTIRUN
        elif {"online", "mix"} & {*missing}:
            fix += ", such as algo=sac"
        raise UserError(f"{algorithm} does not support {' or '.join(map(FEATURES.__getitem__, missing))}. {fix}.")
    for (one, other), reason in CONFLICTS.items():
        if one in wanted and other in wanted:
            raise UserError(f"Cannot combine {FEATURES[one]} with {FEATURES[other]}. {reason}.")

"""What is timed. Every case has Hopper's sizes, batch 256 and, off-policy, one update per step."""

from dataclasses import dataclass

ENV, OBSERVATIONS, ACTIONS, BATCH = "Hopper-v5", 11, 3, 256
LEARNING_STARTS = 300
ACTIONS_PER_PROPOSAL = 10
PPO_ROLLOUT, PPO_EPOCHS = 2048, 3


@dataclass(frozen=True)
class Contender:
    library: str  # lightsac, a peer, or one of lightsac's releases
    seeds: int = 1
    jobs: int = 1  # of a stacked sweep
    sampled_gradient: int | None = None
    compiled: bool = False  # d3rlpy's option
    eager: bool = False  # lightsac is otherwise compiled, as it is by default in a run of full length

    @property
    def name(self) -> str:
        traits = {
            f"{self.seeds} seeds together": self.seeds > 1,
            f"{self.jobs} jobs stacked": self.jobs > 1,
            f"sampled k={self.sampled_gradient}": self.sampled_gradient,
            "compile_graph": self.compiled,
            "compile=false": self.eager,
        }
        return ", ".join([self.library, *(trait for trait, applies in traits.items() if applies)])


@dataclass(frozen=True)
class Case:
    algo: str
    hidden: tuple[int, ...]
    window: int  # steps in one turn
    warm_up: int  # steps left out, which hold the random steps and any compilation
    contenders: tuple[Contender, ...]  # ratios are to the first
    critic_hidden: tuple[int, ...] | None = None


LIGHTSAC, SB3, SBX, D3RLPY, RLTOOLS = map(Contender, ("lightsac", "sb3", "sbx", "d3rlpy", "rltools"))
SAMPLED = Contender("lightsac", sampled_gradient=4)
EAGER, EIGHT_SEEDS = Contender("lightsac", eager=True), Contender("lightsac", seeds=8)
FIRST_RELEASE, D3RLPY_COMPILED = Contender("first release"), Contender("d3rlpy", compiled=True)
DEFAULT_CQL = (Contender("second release", sampled_gradient=4), SAMPLED)
EIGHT_JOBS, SIXTEEN_JOBS = Contender("lightsac", jobs=8), Contender("lightsac", jobs=16)
# A window holds one whole rollout and its epochs.
PPO = Case("ppo", (128, 128), PPO_ROLLOUT, 2 * PPO_ROLLOUT, (SB3, LIGHTSAC))
# CrossQ's critics have the size that both peers give them. Its window holds whole cycles of three updates.
SUCCESSORS = {
    "crossq": Case("crossq", (256, 256), 6, 318, (Contender("sb3_contrib"), SBX, LIGHTSAC), critic_hidden=(1024, 1024)),
    "tqc": Case("tqc", (256, 256), 50, 400, (Contender("sb3_contrib"), SBX, LIGHTSAC)),
}

CASES = {
    "cpu": {
        "sac": Case("sac", (256, 256), 50, 400, (SB3, SBX, LIGHTSAC, EAGER)),
        "cql": Case("cql", (256, 256, 256), 4, 8, (D3RLPY, LIGHTSAC, SAMPLED)),
        "cql-defaults": Case("cql", (256, 256), 20, 40, DEFAULT_CQL),
        "seeds": Case("sac", (64, 64), 100, 400, (SB3, SBX, LIGHTSAC, EAGER, EIGHT_SEEDS)),
        "stacked": Case("sac", (64, 64), 100, 400, (RLTOOLS, LIGHTSAC, EIGHT_JOBS, SIXTEEN_JOBS)),
        "stacked-eager": Case("sac", (64, 64), 50, 400, (EAGER, Contender("lightsac", jobs=8, eager=True))),
        "demme": Case("demme", (256, 256), 25, 350, (FIRST_RELEASE, LIGHTSAC)),
        "ppo": PPO,
        **SUCCESSORS,
    },
    # A GPU waits for Python, so seeds of full size share its launches.
    "cuda": {
        "sac": Case("sac", (256, 256), 100, 500, (SB3, SBX, LIGHTSAC, EAGER, EIGHT_SEEDS)),
        "cql": Case("cql", (256, 256, 256), 100, 100, (D3RLPY, D3RLPY_COMPILED, LIGHTSAC, SAMPLED, EIGHT_SEEDS)),
        "cql-defaults": Case("cql", (256, 256), 100, 100, DEFAULT_CQL),
        "seeds": Case("sac", (64, 64), 100, 500, (SB3, SBX, LIGHTSAC, EIGHT_SEEDS)),
        "stacked": Case("sac", (64, 64), 100, 500, (LIGHTSAC, EIGHT_JOBS, SIXTEEN_JOBS)),
        "stacked-eager": Case("sac", (64, 64), 100, 500, (EAGER, Contender("lightsac", jobs=8, eager=True))),
        "demme": Case("demme", (256, 256), 100, 500, (FIRST_RELEASE, LIGHTSAC)),
        "ppo": PPO,
        **SUCCESSORS,
    },
}

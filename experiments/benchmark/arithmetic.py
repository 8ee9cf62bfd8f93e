"""The matrix-product FLOPs that one step of an algorithm needs, whichever library runs it."""

from itertools import pairwise

from cases import ACTIONS, ACTIONS_PER_PROPOSAL, BATCH, OBSERVATIONS, PPO_EPOCHS, Case, Contender

# In forward passes: a gradient for the inputs costs one more, and for the weights too, two more.
READ, STEER, TRAIN = 1, 2, 3
QUANTILES = 25


def flops_per_step(case: Case, contender: Contender) -> int:
    def forward(inputs: int, outputs: int, hidden: tuple[int, ...] | None = None) -> int:
        return sum(2 * a * b for a, b in pairwise([inputs, *(hidden or case.hidden), outputs]))

    policy, value = forward(OBSERVATIONS, 2 * ACTIONS), forward(OBSERVATIONS, 1)
    twin_q = 2 * forward(OBSERVATIONS + ACTIONS, QUANTILES if case.algo == "tqc" else 1, case.critic_hidden)
    sac = (READ + TRAIN) * policy + (READ + TRAIN + STEER) * twin_q
    proposals, k = 3 * ACTIONS_PER_PROPOSAL, contender.sampled_gradient
    penalty = proposals * TRAIN if k is None else proposals * READ + k * TRAIN
    # Two policies, each with a twin Q and a V. Both twins steer the target policy, and one the other.
    demme = 2 * ((READ + TRAIN) * (policy + value + twin_q)) + 3 * STEER * twin_q
    return {
        "sac": BATCH * sac,
        "tqc": BATCH * sac,
        # The critics train on both halves of the joint batch, and the policy on every third update.
        "crossq": BATCH * (READ * policy + 2 * TRAIN * twin_q + (TRAIN * policy + STEER * twin_q) // 3),
        "cql": BATCH * (sac + penalty * twin_q),
        "demme": BATCH * demme,
        "ppo": (READ + PPO_EPOCHS * TRAIN) * (policy + value),
    }[case.algo]

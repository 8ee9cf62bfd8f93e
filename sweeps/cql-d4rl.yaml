# CQL over the D4RL locomotion table, with CORL's settings.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      algo: cql_corl
      data: d4rl/halfcheetah-medium-v2,d4rl/halfcheetah-medium-replay-v2,d4rl/halfcheetah-medium-expert-v2,d4rl/hopper-medium-v2,d4rl/hopper-medium-replay-v2,d4rl/hopper-medium-expert-v2,d4rl/walker2d-medium-v2,d4rl/walker2d-medium-replay-v2,d4rl/walker2d-medium-expert-v2
      seed: range(4)

# SAC on FetchReach with and without hindsight replay, three seeds each.
seeds: [0, 1, 2]
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      experiment: fetch-reach
      replay.hindsight: future,null

# @package _global_
# CrossQ: SAC with batch renormalisation and no target network. net.critic_hidden=[1024,1024] costs a quarter.
defaults:
  - class/CrossQ
  - _self_

env:
  suggested:
    learning_starts: 5000

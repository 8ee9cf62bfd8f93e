# @package env
id: dm_control/cartpole-swingup-v0
action_repeat: 2

# @package env
id: dm_control/dog-trot-v0
action_repeat: 2

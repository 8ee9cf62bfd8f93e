# @package env
id: dm_control/cheetah-run-v0
action_repeat: 2

# @package env
id: dm_control/dog-run-v0
action_repeat: 2

# @package env
id: dm_control/walker-run-v0
action_repeat: 2

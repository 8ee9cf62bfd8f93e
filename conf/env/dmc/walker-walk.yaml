# @package env
id: dm_control/walker-walk-v0
action_repeat: 2

# @package env
id: dm_control/dog-walk-v0
action_repeat: 2

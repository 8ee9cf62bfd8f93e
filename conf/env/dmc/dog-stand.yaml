# @package env
id: dm_control/dog-stand-v0
action_repeat: 2

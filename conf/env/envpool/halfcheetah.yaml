# @package env
id: envpool/HalfCheetah-v5
batched: true
count: 16

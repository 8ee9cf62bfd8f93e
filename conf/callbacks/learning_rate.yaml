# Logs each network's learning rate.
learning_rate:
  _target_: lightning.pytorch.callbacks.LearningRateMonitor
  logging_interval: step

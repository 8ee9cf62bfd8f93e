"""Tanh units for what a linear model leaves over: a valve's curve behind its dead time, saturation, a varying gain."""

import numpy as np
import torch
from torch import nn

from lightsac.identification.regression import ridge, whitening

UNITS, UPDATES, ROWS, LEARNING_RATE, WEIGHT_DECAY, FLOOR = 24, 1200, 256, 0.01, 0.7, 0.2


def learn_units(states: np.ndarray, change: np.ndarray) -> np.ndarray:
    """Their weights [state, unit]."""
    left_over, whiten = change - states @ ridge(states, change), whitening(states, FLOOR)
    x, y = torch.from_numpy(states @ whiten), torch.from_numpy(left_over / np.maximum(left_over.std(0), 1e-4))
    generator, size = torch.Generator().manual_seed(0), x.shape[1]
    inner = nn.Parameter(torch.randn(size, UNITS, generator=generator, dtype=x.dtype) * 0.5 / size**0.5)
    outer = nn.Parameter(x.new_zeros(size + UNITS, y.shape[1]))
    optimizer = torch.optim.AdamW([inner, outer], weight_decay=WEIGHT_DECAY, fused=True)
    with torch.enable_grad():
        for update, rows in enumerate(torch.randint(len(x), (UPDATES, ROWS), generator=generator)):
            optimizer.param_groups[0]["lr"] = LEARNING_RATE * (1 - update / UPDATES)
            optimizer.zero_grad()
            inputs = x[rows]
            nn.functional.mse_loss(torch.cat([inputs, (inputs @ inner).tanh()], 1) @ outer, y[rows]).backward()
            optimizer.step()
    return whiten @ inner.detach().numpy()

"""A training loop of one's own, whose module then becomes an agent: python examples/own_loop.py"""

from itertools import islice

import torch
from leaky_integrator import LeakyIntegrator
from torch.utils.data import DataLoader

import tempo_bench
import tempo_models

if __name__ == "__main__":  # the loader's workers import this file
    torch.manual_seed(0)
    data = tempo_models.dataset("TempoWall-v0", batch_size=32, seed=0, steps=[16, 24])
    module = LeakyIntegrator(data.n_inputs, data.n_outputs, hidden_size=16)
    optimiser = torch.optim.AdamW(module.parameters(), lr=0.02)
    for batch in islice(DataLoader(data, batch_size=None, num_workers=2), 200):
        optimiser.zero_grad()
        tempo_models.loss(module(batch.inputs), batch).backward()
        optimiser.step()

    model = data.agent(module, hidden_size=16)
    scores = tempo_bench.evaluate(model, "TempoWall-v0", steps=[16, 24])
    print(f"final accuracy: {scores.final_accuracy:.3f}")

"""One rank of the two-process test: it saves its gradient, its scores and the items that it scored."""

import sys
from pathlib import Path

import torch
from training_helpers import gradient, tiny_task

from sonoprism.training.cluster import join_cluster
from sonoprism.training.learner import Learner
from sonoprism.training.loop import load_batches

speakers, output = map(Path, sys.argv[1:])
task, items = tiny_task(speakers, "accumulate=2"), []
gradient(task, 1)  # wakes the same weights as in the test


class Recorded:
    def __getitem__(self, index):
        items.append(index)
        return task.valid[index]


with join_cluster(torch.device("cpu")) as cluster:
    learner, batches = Learner(task.objective, task.recipe, cluster), load_batches(task, cluster, 0)
    learner.find_gradients([next(batches), next(batches)])
    found = torch.cat([parameter.grad.flatten() for parameter in learner.parameters])
    result = {"gradient": found, "scores": learner.validate(Recorded(), 5), "items": items}
    torch.save(result, output / f"rank{cluster.rank}.pt")

"""Write `python2.pth`. Run it in this directory with Python 2.7 and PyTorch 1.0."""

import torch

network = torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.BatchNorm1d(2))
network[0].weight.data = torch.arange(6.0).view(3, 2).t()
torch.save(network.state_dict(), "python2.pth")

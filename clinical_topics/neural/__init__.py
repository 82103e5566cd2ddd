"""Code shared by every torch model: device selection, sparse batches and the training loop."""

from clinical_topics.neural.device import CPU, choose_device, use_torch_seed
from clinical_topics.neural.training import Schedule, TrainableNetwork, train_network

__all__ = ["CPU", "Schedule", "TrainableNetwork", "choose_device", "train_network", "use_torch_seed"]

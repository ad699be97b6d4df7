"""The weights that a run starts from."""

from torch import nn

from sonoprism.checkpoint.native import Network
from sonoprism.errors import RecipeError


def initialize(network: Network, method: str) -> None:
    for name, parameter in network.named_parameters():
        if method == "zero_branches":  # every block starts as the identity
            if ".down." in name or ".out." in name:
                nn.init.zeros_(parameter)
        elif name.endswith("bias"):
            nn.init.zeros_(parameter)
        elif parameter.ndim > 1:
            nn.init.xavier_uniform_(parameter)


def inherit(network: Network, donor: Network) -> None:
    """Copy each of the donor's tensors that has a place of the same name and shape."""
    places = {name: tensor.shape for name, tensor in network.state_dict().items()}
    fitting = {
        name: tensor for name, tensor in donor.state_dict().items() if places.get(name) == tensor.shape
    }
    if not fitting:
        raise RecipeError("None of the weights of --grow fit the recipe's model. Match its model.dim.")
    network.load_state_dict(fitting, strict=False)

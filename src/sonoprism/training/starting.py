"""The weights that a run starts from."""

from operator import ge

from torch import Tensor, nn

from sonoprism.checkpoint.native import Network
from sonoprism.errors import RecipeError
from sonoprism.model.network import TFLocoformer

STACKED = {"up": 2, "qkv": 3}  # layers whose outputs are several equal parts


def initialize(network: Network, method: str) -> None:
    for name, parameter in network.named_parameters():
        if method == "zero_branches":  # every block starts as the identity
            if ".down." in name or ".out." in name:
                nn.init.zeros_(parameter)
            elif ".groups." in name:  # neighbouring bands start with one code, which convolutions can share
                parameter.data[1:] = parameter.data[0]
        elif name.endswith("bias"):
            nn.init.zeros_(parameter)
        elif parameter.ndim > 1:
            nn.init.xavier_uniform_(parameter)


def widened(tensor: Tensor, place: Tensor, parts: int) -> Tensor:
    """`place`, with each of the parts of `tensor` in the first corner of its own."""
    old, new = (t.unflatten(0, (parts, -1)) for t in (tensor, place.clone()))
    new[tuple(map(slice, old.shape))] = old
    return new.flatten(0, 1)


def spread_out(name: str, given: int, wanted: int) -> str:
    """A tensor's name once `given` blocks are spread among `wanted`.

    The last stays last. A trained one's output dwarfs its input, so blocks after it would learn nothing.
    """
    part, _, rest = name.partition(".")
    if part != "blocks" or wanted <= given:
        return name
    index, _, rest = rest.partition(".")
    return f"blocks.{(int(index) + 1) * wanted // given - 1}.{rest}"


def inherit(network: Network, donor: Network) -> None:
    """Copy each of the donor's tensors that has a place of the same name and shape, or a wider layer."""
    places = network.state_dict()
    same_dim = getattr(network.config, "dim", 0) == getattr(donor.config, "dim", None)
    fitting = {}
    for own_name, tensor in donor.state_dict().items():
        # An embedding's blocks each have a dilation of their own, so they keep their places.
        movable = isinstance(network, TFLocoformer)
        name = spread_out(own_name, len(donor.blocks), len(network.blocks)) if movable else own_name
        if (place := places.get(name)) is None:
            continue
        if place.shape == tensor.shape:
            fitting[name] = tensor
        elif same_dim and ".layer." in name and all(map(ge, place.shape, tensor.shape, strict=False)):
            fitting[name] = widened(tensor, place, STACKED.get(name.split(".")[-2], 1))
    if not fitting:
        raise RecipeError("None of the weights of --grow fit the recipe's model. Match its model.dim.")
    network.load_state_dict(fitting, strict=False)

"""A model's recurrent layers, in the form that ``liegroup`` probes."""

import torch
from torch import Tensor, nn

from .architectures import ARCHITECTURES, resolve


def probed_layers(model: nn.Module) -> list[str]:
    """Return the names of the outermost parts that are a recurrent layer, torch's or a record's."""
    ours = [resolve(one.layer) for one in ARCHITECTURES.values() if one.layer]
    found = [name for name, part in model.named_modules() if isinstance(part, (nn.RNNBase, *ours))]
    return [name for name in found if not any(name.startswith(f"{outer}.") for outer in found)]


class LayerCell(nn.Module):
    """One step of a batch-first layer as ``cell(x, h)``. One of the ``words`` shows its state."""

    def __init__(self, layer: nn.Module, words: Tensor) -> None:
        super().__init__()
        with torch.no_grad():
            state = layer(words[:1, None], None)[1][:, 0]
        self.layer, self.shape = layer, state.shape
        self.input_size, self.state_size = words.shape[1], state.numel()

    def forward(self, words: Tensor, states: Tensor) -> Tensor:
        state = states.unflatten(1, self.shape).transpose(0, 1).contiguous()
        return self.layer(words[:, None], state)[1].transpose(0, 1).flatten(1)

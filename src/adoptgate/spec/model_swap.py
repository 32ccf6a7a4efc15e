"""The `model_swap` section of the criteria."""

from adoptgate.spec.rules import DataFile, SwapSection


class ModelSwap(SwapSection):
    sample: DataFile | None = None
    """The cases that both models answer."""

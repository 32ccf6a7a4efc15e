"""The kinds of swap, by their section in the criteria. Only the one at hand is loaded."""

from adoptgate.spec.criteria import Kind
from adoptgate.swaps.kind import SwapKind


def swap_kind(kind: Kind) -> SwapKind:
    if kind == "judge_swap":
        from adoptgate.swaps.judges.kind import JUDGE_SWAP

        return JUDGE_SWAP
    from adoptgate.swaps.models.kind import MODEL_SWAP

    return MODEL_SWAP

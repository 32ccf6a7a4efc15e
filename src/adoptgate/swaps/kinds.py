"""The kinds of swap, by their section in the criteria."""

from adoptgate.spec.criteria import Kind
from adoptgate.swaps.judges import exhibits, frames, review, story, work
from adoptgate.swaps.kind import SwapKind
from adoptgate.swaps.models.kind import MODEL_SWAP

SWAP_KINDS: dict[Kind, SwapKind] = {
    "judge_swap": SwapKind(
        review=review.review,
        scorer=lambda gate, lineup: "",
        work=work.plan,
        frames=frames.frames,
        story=story.tell,
        exhibits=exhibits.exhibits,
    ),
    "model_swap": MODEL_SWAP,
}

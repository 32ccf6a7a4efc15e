"""The parts of a model swap, as the gate uses them."""

from adoptgate.swaps.kind import SwapKind
from adoptgate.swaps.models import exhibits, frames, needs, review, series, story, work

MODEL_SWAP = SwapKind(
    review=review.review,
    scorer=series.scorer,
    work=work.plan,
    frames=frames.frames,
    story=story.tell,
    exhibits=exhibits.exhibits,
    is_on_every_item=needs.is_on_every_item,
    as_of=series.as_of,
)

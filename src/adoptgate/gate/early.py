"""`stop_early`, while a trial runs and when its verdict is worked out again."""

from collections.abc import Sequence
from dataclasses import replace

from adoptgate.decide.stopping import Stop, Watch
from adoptgate.spec.rules import SwapSection
from adoptgate.swaps.kinds import SWAP_KINDS
from adoptgate.trial import items
from adoptgate.trial.evidence import Evidence
from adoptgate.trial.items import StoredItem

FEWEST_AHEAD = 8
FIRST_BATCH = 16


class Lookout:
    def __init__(self, evidence: Evidence, section: SwapSection) -> None:
        """The evidence's table may still be filling."""
        assert section.stop_early
        self._evidence, self._section = evidence, section
        by_id = {item.id: item for item in evidence.items}
        self.order = [by_id[i] for i in items.seeded_order(evidence.record.trial.sample, by_id)]
        self._watch = Watch(section.rules, len(self.order), section.stop_early.risk)
        self._seen, self._ahead = 0, FIRST_BATCH
        self.stop: Stop | None = None

    def horizon(self, finished: int) -> int:
        """Lets out less work the nearer a stop seems, so that little is in flight when it comes."""
        size = len(self.order)
        if not self._watch.can_stop:
            return size
        if (
            not self.stop
            and finished >= min(size, self._seen + max(1, self._ahead // 8)) > self._seen
        ):
            self._look(self.order[self._seen : finished])
            likely = min(self._watch.likely_wait() / 2, FIRST_BATCH + finished)
            self._seen, self._ahead = finished, max(FEWEST_AHEAD, int(likely))
        return 0 if self.stop else finished + self._ahead

    def _look(self, newly_finished: Sequence[StoredItem]) -> None:
        part = replace(self._evidence, items=list(newly_finished))
        stop = self._watch.update(SWAP_KINDS[part.record.trial.kind].frames(part, self._section))
        self.stop = stop if stop and stop.after < len(self.order) else None


def stop_in(evidence: Evidence, section: SwapSection) -> tuple[Stop, Evidence] | None:
    """Where a trial stopped, and its evidence up to there. Calls in flight are left out."""
    if not (evidence.record.run.stopped_early and section.stop_early):
        return None
    lookout = Lookout(evidence, section)
    lookout.horizon(len(lookout.order))
    stop = lookout.stop
    return (stop, replace(evidence, items=lookout.order[: stop.after])) if stop else None

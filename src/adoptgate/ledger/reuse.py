"""What the ledger already holds on some items, so that nothing is paid for twice.

To find the samples that share an item without reading them all, each run keeps a few bytes an
item in `items.keys`. Only a sample with a key in common is read.
"""

import struct
import zlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain

from adoptgate.config.cells import public_item_id
from adoptgate.config.endpoints import public_url
from adoptgate.ledger import formats
from adoptgate.ledger.branch import Ledger
from adoptgate.ledger.entries import SUPERSEDED, Entry, LineupKey, verdicts
from adoptgate.trial import items, measurements
from adoptgate.trial.items import StoredItem
from adoptgate.trial.measurements import Measurement, Measurements, Origin, Series
from adoptgate.trial.record import ITEMS, MEASUREMENTS, RECORD, Record, Trial

_FILES = (RECORD, MEASUREMENTS, ITEMS)


def tally(table: Measurements) -> dict[str, int]:
    """For `Entry.results`."""
    kept = Counter[str]()
    for series, column in table.columns.items():
        worth = map(_worth_keeping, column.field("origin"), column.field("failure"))
        kept[f"{series.instrument}/{series.subject}"] += sum(worth)
    return dict(+kept)


def of_run(ledger: Ledger, entry: Entry) -> Measurements:
    """Under today's ids: early releases stored free-text ids as they were written."""
    found = measurements.parse_measurements(ledger.read(entry, MEASUREMENTS))
    ids = {name: public_item_id(name) for name in {*chain(*found.columns.values())}}
    if ids.keys() == set(ids.values()) or (
        entry.kind != "calibration" and any(map(items.is_test, items_of(ledger, entry)))
    ):
        return found
    return Measurements(replace(m, id=ids[m.id]) for m in found)


def items_of(ledger: Ledger, entry: Entry) -> list[StoredItem]:
    return items.with_public_ids(items.parse_items(ledger.read(entry, ITEMS)))


def record_of(ledger: Ledger, entry: Entry) -> Record:
    return formats.read_record(ledger.read(entry, RECORD))


def of_earlier_runs(
    ledger: Ledger, trial: Trial, urls: Mapping[str, str]
) -> Iterator[tuple[Entry, list[Measurement]]]:
    """This trial's own runs, oldest first."""
    own = [entry for entry in _runs(ledger, trial) if entry.trial == trial.id]
    ledger.prefetch((entry, name) for entry in own for name in _FILES)
    for entry in own:
        held = _from_the_same_servers(ledger, entry, trial, urls)
        yield entry, [measurement for measurement in held if measurement.origin != "recorded"]


def of_other_trials(
    ledger: Ledger,
    trial: Trial,
    wanted: Collection[Series],
    now: Sequence[StoredItem],
    urls: Mapping[str, str],
) -> Iterator[Measurement]:
    """Their results on the items that are still the same."""
    keys = {f"{series.instrument}/{series.subject}" for series in wanted}
    others = _fullest(_runs(ledger, trial), trial, keys, len(now))
    ledger.prefetch((entry, name) for entry in others for name in _FILES)
    present = {item.digest for item in now}
    unwrapped = {item.digest for item in now if item.unwrapped and trial.kind == "model_swap"}
    for entry in others:
        then = now if entry.sample == trial.sample and not unwrapped else items_of(ledger, entry)
        sent_alike = (item for item in then if item.unwrapped or item.digest not in unwrapped)
        unchanged = {item.id for item in sent_alike if item.digest in present}
        for measurement in _from_the_same_servers(ledger, entry, trial, urls) if unchanged else ():
            usable = measurement.series in wanted and measurement.id in unchanged
            if usable and _worth_keeping(measurement.origin, measurement.failure):
                yield measurement


def of_the_incumbent(ledger: Ledger, trial: Trial) -> Iterable[Measurement]:
    """The measurements of the last verdict with today's incumbent and today's scoring."""
    old = LineupKey.of(trial.incumbent, trial.swap_kind).identity
    for entry in reversed([*verdicts(_runs(ledger, trial)).values()]):
        has_it = old in (entry.incumbent.identity, entry.candidate.identity)
        if has_it and record_of(ledger, entry).trial.scoring == trial.scoring:
            return of_run(ledger, entry)
    return []


def moved_since(ledger: Ledger, entry: Entry, urls: Mapping[str, str]) -> dict[str, str]:
    """The URL that this run called, for each endpoint that is somewhere else today."""
    then = {name: public_url(url) for name, url in record_of(ledger, entry).run.urls.items()}
    return {name: url for name, url in then.items() if urls.get(name, url) != url}


def _runs(ledger: Ledger, trial: Trial) -> list[Entry]:
    return [entry for entry in ledger.of(trial.gate) if entry.state != SUPERSEDED]


def _from_the_same_servers(
    ledger: Ledger, entry: Entry, trial: Trial, urls: Mapping[str, str]
) -> Iterable[Measurement]:
    """A run's measurements, without those from an endpoint that has moved and is not in service."""
    if trial.incumbent.endpoints.issuperset(moved_since(ledger, entry, urls)):
        return of_run(ledger, entry)
    identities = {member.identity for member in trial.incumbent.members}
    return [m for m in of_run(ledger, entry) if (m.subject or m.instrument) in identities]


def _fullest(runs: Sequence[Entry], trial: Trial, wanted: set[str], size: int) -> list[Entry]:
    """The runs to read. Each stores all that it reused, so one or two a series suffice."""
    chosen: dict[str, Entry] = {}
    for key in sorted(wanted):
        holders = [entry for entry in runs if key in entry.results]
        same_sample = [entry for entry in holders if entry.sample == trial.sample]
        best = max(same_sample, key=lambda entry: entry.results[key], default=None)
        elsewhere = [entry for entry in holders if entry.sample != trial.sample][-1:]
        enough = best is not None and best.results[key] >= size
        for entry in [*([best] if best else []), *([] if enough else elsewhere)]:
            if entry.trial != trial.id:
                chosen[entry.run] = entry
    return list(chosen.values())


def _worth_keeping(origin: Origin, failure: str | None) -> bool:
    return not failure and origin != "recorded"


KEYS = "items.keys"


@dataclass(frozen=True)
class Overlap:
    ids: dict[str, str]
    """Today's id for each of the earlier sample's items that is still there."""
    changed: int
    """How many of its items are gone, or are no longer as they were."""


def item_keys(stored: Sequence[StoredItem]) -> bytes:
    names = [item.text or f"textless {item.id}" for item in stored]
    names += [f"named {item.id}" for item in stored if item.text]
    return struct.pack(f"<{len(names)}I", *sorted(map(_key, names)))


def overlaps_by_sample(
    ledger: Ledger, runs: Iterable[Entry], sample: str, now: Sequence[StoredItem]
) -> dict[str, Overlap]:
    """Today's sample, and each of those runs' samples that shares an item with it."""
    found = {sample: Overlap({item.id: item.id for item in now}, 0)}
    others = {entry.sample: entry for entry in runs if entry.sample != sample}.values()
    if not others:
        return found
    # These keys match those of `item_keys` whenever `shared` would match the items.
    names = [item.text or f"named {item.id}" for item in now]
    wanted = {*map(_key, names + [f"textless {item.id}" for item in now])}
    ledger.prefetch((entry, KEYS) for entry in others)
    likely = [entry for entry in others if not wanted.isdisjoint(_unpack(ledger.read(entry, KEYS)))]
    if any(item.turn is not None and not item.text for item in now):
        likely = [*others]  # early releases made keys from ids that are now hashed
    ledger.prefetch((entry, ITEMS) for entry in likely)
    for entry in likely:
        then = items_of(ledger, entry)
        if ids := items.shared(then, now):
            changed = {item.digest for item in then} - {item.digest for item in now}
            found[entry.sample] = Overlap(ids, len(changed))
    return found


def _key(name: str) -> int:
    return zlib.crc32(name.encode())


def _unpack(packed: bytes) -> tuple[int, ...]:
    return struct.unpack_from(f"<{len(packed) // 4}I", packed)

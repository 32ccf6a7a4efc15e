"""The files from which anyone can work a verdict out again."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

from adoptgate import measurements
from adoptgate.measurements import Measurements
from adoptgate.spec import documents
from adoptgate.spec.criteria import Criteria
from adoptgate.spec.documents import Document
from adoptgate.spec.validation import validate
from adoptgate.trial import items, labelled
from adoptgate.trial.items import StoredItem
from adoptgate.trial.labelled import LabelledItem
from adoptgate.trial.record import Record

RECORD = "trial.json"
CRITERIA = "criteria.yaml"
LOCK = "criteria.lock"
ITEMS = "items.jsonl"
LABELLED = "labelled.jsonl"
MEASUREMENTS = "measurements.jsonl"
FILES = (RECORD, CRITERIA, LOCK, ITEMS, LABELLED, MEASUREMENTS)


@dataclass(frozen=True)
class Evidence:
    record: Record
    criteria_document: Document
    criteria: Criteria
    lock: str
    items: list[StoredItem]
    measurements: Measurements
    labelled: Sequence[LabelledItem] = ()
    """Their ids may repeat those of `items`, since their series are their own."""

    def files(self) -> dict[str, bytes]:
        record = self.record.model_dump_json(indent=2, exclude_none=True) + "\n"
        ids = dict.fromkeys(item.id for item in (*self.items, *self.labelled))
        return {
            RECORD: record.encode(),
            CRITERIA: self.criteria_document.text.encode(),
            LOCK: self.lock.encode(),
            ITEMS: items.render(self.items),
            LABELLED: labelled.render(self.labelled),
            MEASUREMENTS: self.measurements.render(ids),
        }

    @classmethod
    def read(cls, file: Callable[[str], bytes]) -> Self:
        record = Record.model_validate_json(file(RECORD))
        document = documents.parse(record.trial.gate, file(CRITERIA))
        return cls(
            record=record,
            criteria_document=document,
            criteria=validate(Criteria, document),
            lock=file(LOCK).decode(),
            items=items.parse(file(ITEMS)),
            measurements=Measurements(measurements.parse(file(MEASUREMENTS))),
            labelled=labelled.parse(file(LABELLED)),
        )

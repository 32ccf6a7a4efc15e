"""The files from which anyone can work a calibration's figures out again."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

from adoptgate import measurements
from adoptgate.calibration.findings import Findings
from adoptgate.measurements import Measurements
from adoptgate.snapshot.resolved import Panel
from adoptgate.spec import documents
from adoptgate.spec.criteria import Criteria, Exemption
from adoptgate.spec.documents import Document
from adoptgate.spec.fields import Strict
from adoptgate.spec.validation import validate
from adoptgate.trial import evidence, labelled
from adoptgate.trial.labelled import LabelledItem
from adoptgate.trial.licence import Held, Sitting
from adoptgate.trial.record import Run


class Record(Strict):
    version: Literal[1]
    gate: str
    panel: Panel
    sitting: Sitting
    run: Run
    held: Held | None = None
    """What the judges may decide, given this sitting and the earlier ones."""
    exceptions: list[Exemption] = []


@dataclass(frozen=True)
class CalibrationEvidence:
    record: Record
    criteria_document: Document
    criteria: Criteria
    lock: str
    items: Sequence[LabelledItem]
    measurements: Measurements

    @cached_property
    def findings(self) -> Findings:
        section, record = self.criteria.calibration, self.record
        assert section
        return Findings(section, record.sitting, record.panel.judges, self.items, self.measurements)

    def files(self) -> dict[str, bytes]:
        return {
            evidence.RECORD: self.record.model_dump_json(indent=2).encode() + b"\n",
            evidence.CRITERIA: self.criteria_document.text.encode(),
            evidence.LOCK: self.lock.encode(),
            evidence.LABELLED: labelled.render(self.items),
            evidence.MEASUREMENTS: self.measurements.render(item.id for item in self.items),
        }

    @classmethod
    def read(cls, file: Callable[[str], bytes]) -> Self:
        record = Record.model_validate_json(file(evidence.RECORD))
        document = documents.parse(record.gate, file(evidence.CRITERIA))
        return cls(
            record=record,
            criteria_document=document,
            criteria=validate(Criteria, document),
            lock=file(evidence.LOCK).decode(),
            items=labelled.parse(file(evidence.LABELLED)),
            measurements=Measurements(measurements.parse(file(evidence.MEASUREMENTS))),
        )


def is_calibration(record: bytes) -> bool:
    return "sitting" in json.loads(record)

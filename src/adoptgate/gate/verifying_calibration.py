"""`verify` for a calibration: its figures worked out again from its evidence."""

import json

from adoptgate.calibration import reporting
from adoptgate.calibration.evidence import CalibrationEvidence
from adoptgate.gate.verification import Read, Verification, against_the_stored, compare
from adoptgate.git.repository import Repository
from adoptgate.ledger.branch import Ledger
from adoptgate.report import folder

_DECIDED = ("outcome", "gate", "calibration", "agreement", "judges", "licensed", "evidence")


def verify_calibration(read: Read, repository: Repository | None) -> Verification:
    evidence, claimed = CalibrationEvidence.read(read), json.loads(read(folder.JSON))
    result = Verification(verdict=claimed["outcome"])
    files = {name: read(name) for name in evidence.files()}
    report, record = reporting.report(evidence, files), evidence.record
    differences = against_the_stored(report, read, record.run.tool, _DECIDED)
    result.check("every figure, and the files' digests", differences)
    result.check_base(repository, record.gate, record.run.base, files)
    runs = Ledger(repository).of(record.gate) if repository else []
    # A run that found nothing new wrote nothing, and the last one of its sitting stands for it.
    filed = [e for e in runs if e.run == record.run.id] or [
        e for e in runs if e.trial == record.sitting.id and e.at <= record.run.started
    ]
    if filed and (licence := filed[-1].licence) and licence.figures:
        ours = evidence.findings.licence.model_dump()
        result.check("the ledger holds the same", compare("licence", licence.model_dump(), ours))
    else:
        result.unchecked.append("This clone's ledger holds no figures of this run to compare.")
    return result

"""`verify` for a calibration: its figures worked out again from its evidence."""

import json
from collections.abc import Iterator

from adoptgate import __version__
from adoptgate.calibration import reporting
from adoptgate.calibration.evidence import CalibrationEvidence
from adoptgate.gate.verification import Read, Verification, compare
from adoptgate.git.repository import Repository
from adoptgate.ledger.branch import Ledger
from adoptgate.report import folder, markdown
from adoptgate.text import code

# The wording of a report may improve from release to release. These may not change.
_DECIDED = ("outcome", "gate", "calibration", "agreement", "judges", "licensed", "evidence")


def verify_calibration(read: Read, repository: Repository | None) -> Verification:
    evidence, claimed = CalibrationEvidence.read(read), json.loads(read(folder.JSON))
    result = Verification(verdict=claimed["outcome"])
    files = {name: read(name) for name in evidence.files()}
    report = reporting.report(evidence, files)
    found, record = json.loads(report.model_dump_json()), evidence.record
    same_release = record.run.tool == __version__

    def recomputed() -> Iterator[str]:
        for key in found if same_release else _DECIDED:
            yield from compare(key, claimed.get(key), found[key])
        if same_release and read(folder.MARKDOWN).decode() != markdown.render(report):
            yield f"{code(folder.MARKDOWN)} is not what the evidence gives."

    result.check("every figure, and the files' digests", recomputed())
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

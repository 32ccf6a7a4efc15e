"""The `calibration` section of the criteria."""

from pydantic import Field

from adoptgate.spec.fields import Count, Name, Strict, UnitShare
from adoptgate.spec.rules import DataFile


class Calibration(Strict):
    sample: DataFile
    """The answers that people labelled."""
    labels: DataFile
    """Their labels: `id`, `annotator`, `label`."""
    pass_line: UnitShare | None = None
    """Turns graded scores, and labels on the rubric's scale, into pass and fail."""
    min_human_agreement: UnitShare = 0.7
    """How well the people must agree with each other before they can vouch for a judge."""
    decisions: dict[Name, UnitShare] = Field({"flag": 0.4, "gate": 0.7}, min_length=1)
    """The kappa that each use of the judges needs."""
    valid_days: Count = 90
    """How long a licence lasts."""

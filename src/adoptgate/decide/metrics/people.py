"""How far the judges agree with people, and how they are biased."""

from adoptgate.decide.metrics.metric import Metric

METRICS: tuple[Metric, ...] = ()

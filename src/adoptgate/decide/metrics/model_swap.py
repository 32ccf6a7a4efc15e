"""How a candidate model fares against the incumbent."""

from adoptgate.decide.metrics.metric import Metric

METRICS: tuple[Metric, ...] = ()

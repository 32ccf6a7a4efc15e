"""How sound a panel is in itself."""

from adoptgate.decide.metrics.metric import Metric

METRICS: tuple[Metric, ...] = ()

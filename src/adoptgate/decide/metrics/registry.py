"""Every metric, by name."""

from adoptgate.decide.metrics import judge_swap, model_swap, panel, people, shared
from adoptgate.decide.metrics.metric import Metric

METRICS: dict[str, Metric] = {
    metric.name: metric
    for module in (judge_swap, model_swap, shared, panel, people)
    for metric in module.METRICS
}

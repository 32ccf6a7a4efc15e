"""DeepEval's side of the job. It runs in the peers' environment, on the job.json beside it."""

import json
from pathlib import Path

import openai
from deepeval import evaluate
from deepeval.evaluate import AsyncConfig, CacheConfig, DisplayConfig
from deepeval.metrics import GEval
from deepeval.models import GPTModel
from deepeval.test_case import LLMTestCase, LLMTestCaseParams

job = json.loads(Path("job.json").read_text())
client = openai.DefaultAioHttpClient()  # without a shared client, each call makes its own
metrics = [
    GEval(
        name=judge,
        evaluation_steps=[job["instructions"]],  # given, so that an item takes one call
        evaluation_params=[LLMTestCaseParams.INPUT, LLMTestCaseParams.ACTUAL_OUTPUT],
        model=GPTModel(
            model=judge,
            base_url=job["url"],
            api_key="unused",
            cost_per_input_token=1e-6,
            cost_per_output_token=2e-6,
            async_http_client=client,
        ),
    )
    for judge in job["judges"]
]
evaluate(
    [LLMTestCase(input=item["input"], actual_output=item["output"]) for item in job["items"]],
    metrics,
    async_config=AsyncConfig(max_concurrent=job["items_at_once"]),
    cache_config=CacheConfig(write_cache=False),
    display_config=DisplayConfig(
        show_indicator=False, print_results=False, results_folder="results"
    ),
)

import httpx
import pytest


@pytest.mark.parametrize("size", ["135M", "360M"])
def test_a_converted_model_still_knows_a_simple_fact(llama, size):
    served = llama(size)
    question = {"role": "user", "content": "What is the capital of France?"}
    reply = httpx.post(
        f"{served.url}/chat/completions",
        headers={"Authorization": f"Bearer {served.key}"},
        json={"model": served.model, "messages": [question], "temperature": 0, "max_tokens": 20},
        timeout=120,
    )
    assert "Paris" in reply.json()["choices"][0]["message"]["content"]

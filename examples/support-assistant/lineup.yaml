# What is in service. A pull request that changes `model`, or prompt.md, is a model swap.
version: 1

model:
  use: ollama/llama3.1:8b
  system_prompt: {file: prompt.md}
  max_output_tokens: 300
  tools:
    - name: track_order
      description: Finds where an order is.
      parameters:
        type: object
        properties: {order: {type: string}}
        required: [order]

# For the one thing that no assertion can check: the manner of the answer.
judges:
  rubric:
    kind: checklist
    instructions: The answer is a bicycle shop's reply to a customer. It may be a tool call.
    questions:
      courteous: Is it free of blame and rudeness?
      on_topic: Does it deal with what the customer asked?
  panel:
    - {name: reviewer, use: "ollama/qwen2.5:14b"}

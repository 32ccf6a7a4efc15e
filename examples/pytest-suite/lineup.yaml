# What is in service. A pull request that changes `model`, or prompt.md, is a model swap.
version: 1
model:
  use: ollama/llama3.1:8b
  system_prompt: {file: prompt.md}

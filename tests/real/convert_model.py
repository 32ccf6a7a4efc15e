"""Downloads a SmolLM2 checkpoint and saves it as 8-bit GGUF, which llama-server reads.

Usage: convert_model.py REPOSITORY OUTPUT. It runs in the environment that install.sh makes.
"""

import json
import sys
import tempfile
from pathlib import Path

import gguf
import numpy as np
import safetensors
from huggingface_hub import hf_hub_download

FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")
Precision = gguf.GGMLQuantizationType

# llama.cpp's name for each setting, and the checkpoint's.
COUNTS = {
    "block_count": "num_hidden_layers",
    "context_length": "max_position_embeddings",
    "embedding_length": "hidden_size",
    "feed_forward_length": "intermediate_size",
    "attention.head_count": "num_attention_heads",
    "attention.head_count_kv": "num_key_value_heads",
}
REALS = {"rope.freq_base": "rope_theta", "attention.layer_norm_rms_epsilon": "rms_norm_eps"}


def add_settings(writer, config):
    for key, source in COUNTS.items():
        writer.add_uint32(f"llama.{key}", config[source])
    for key, source in REALS.items():
        writer.add_float32(f"llama.{key}", config[source])


def add_tokenizer(writer, folder):
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    by_id = {number: token for token, number in tokenizer["model"]["vocab"].items()}
    kinds = [gguf.TokenType.NORMAL] * len(by_id)
    for added in tokenizer["added_tokens"]:
        if added["special"]:
            kinds[added["id"]] = gguf.TokenType.CONTROL
    writer.add_tokenizer_model("gpt2")  # byte-level BPE
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([by_id[number] for number in range(len(by_id))])
    writer.add_token_types(kinds)
    extras = gguf.SpecialVocab(folder, load_merges=True)
    extras.add_special_token["bos"] = False  # the chat template opens the first turn itself
    extras.add_to_gguf(writer)


def interleaved(weights, head_size):
    """The checkpoint rotates a head's row i with row i + half; llama.cpp rotates neighbours."""
    row = np.arange(len(weights))
    within = row % head_size
    return weights[row - within + within // 2 + within % 2 * (head_size // 2)]


def add_weights(writer, folder, config):
    names = gguf.TensorNameMap(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    tensors = dict(safetensors.deserialize((folder / "model.safetensors").read_bytes()))
    for source, tensor in sorted(tensors.items()):
        stored = np.frombuffer(tensor["data"], np.uint8)
        weights = gguf.dequantize(stored, Precision[tensor["dtype"]]).reshape(tensor["shape"])
        name = names.get_name(source, try_suffixes=[".weight"])
        if name.endswith(("attn_q.weight", "attn_k.weight")):
            weights = interleaved(weights, head_size)
        if weights.ndim == 1:
            writer.add_tensor(name, weights)
        else:
            packed = gguf.quantize(weights, Precision.Q8_0)
            writer.add_tensor(name, packed, raw_dtype=Precision.Q8_0)


def convert(repository, output):
    with tempfile.TemporaryDirectory(dir=output.parent) as scratch:
        folder = Path(scratch)
        for name in FILES:
            hf_hub_download(repository, name, local_dir=folder)
        config = json.loads((folder / "config.json").read_bytes())
        writer = gguf.GGUFWriter(folder / output.name, "llama")
        add_settings(writer, config)
        add_tokenizer(writer, folder)
        add_weights(writer, folder, config)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        (folder / output.name).replace(output)  # only a whole file gets the name


if __name__ == "__main__":
    convert(sys.argv[1], Path(sys.argv[2]))

"""Writes a Whisper model from Hugging Face as the one file that whisper.cpp loads.

The usual converter needs PyTorch. Usage: python whisper_to_ggml.py FOLDER OUTPUT
"""

import json
import struct
import sys
from pathlib import Path

import numpy as np

MAGIC, HALF_PRECISION = 0x67676D6C, 1
SIZES = (
    "vocab_size max_source_positions d_model encoder_attention_heads encoder_layers "
    "max_target_positions d_model decoder_attention_heads decoder_layers num_mel_bins"
)
RENAMED = {
    "model.": "",
    "layers.": "blocks.",
    "_attn_layer_norm": "_attn_ln",
    "self_attn": "attn",
    "encoder_attn": "cross_attn",
    "q_proj": "query",
    "k_proj": "key",
    "v_proj": "value",
    "out_proj": "out",
    "fc1": "mlp.0",
    "fc2": "mlp.2",
    "final_layer_norm": "mlp_ln",
    "encoder.layer_norm": "encoder.ln_post",
    "decoder.layer_norm": "decoder.ln",
    "embed_positions.weight": "positional_embedding",
    "embed_tokens": "token_embedding",
}


def integers(*values):
    return struct.pack(f"<{len(values)}i", *values)


def tokens(vocabulary):
    """The vocabulary spells each byte as a character, with unprintable ones moved past 255."""
    printable = [byte for byte in range(33, 256) if chr(byte).isprintable()]
    moved = [byte for byte in range(256) if byte not in printable]
    byte_of = {chr(b): b for b in printable} | {chr(256 + at): b for at, b in enumerate(moved)}
    return [bytes(map(byte_of.get, token)) for token in sorted(vocabulary, key=vocabulary.get)]


def tensors(path):
    data = path.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    for name, entry in json.loads(data[8:start]).items():
        if name.startswith("model."):
            count, offset = np.prod(entry["shape"]), start + entry["data_offsets"][0]
            values = np.frombuffer(data, "<f4", count, offset).reshape(entry["shape"])
            for old, new in RENAMED.items():
                name = name.replace(old, new)
            yield name, values


def pieces(folder):
    def read(name):
        return json.loads((folder / f"{name}.json").read_bytes())

    yield integers(MAGIC, *map(read("config").get, SIZES.split()), HALF_PRECISION)
    filters = np.array(read("preprocessor_config")["mel_filters"], "<f4")
    yield integers(*filters.shape) + filters.tobytes()
    spelled = tokens(read("vocab"))
    yield integers(len(spelled)) + b"".join(integers(len(token)) + token for token in spelled)
    for name, values in tensors(folder / "model.safetensors"):
        is_half = values.ndim > 1 and "positional" not in name
        shape = (*values.shape, 1) if "conv" in name and values.ndim == 1 else values.shape
        yield integers(len(shape), len(name), is_half, *reversed(shape)) + name.encode()
        yield values.astype("<f2" if is_half else "<f4").tobytes()


if __name__ == "__main__":
    Path(sys.argv[2]).write_bytes(b"".join(pieces(Path(sys.argv[1]))))

"""Tiny pretrained networks with random weights, saved as their libraries save real ones."""

import json

import torch

from tests.corpora import COMMON, WORDS

WINDOW = 24
TINY_VIT = {"img_size": 32, "patch_size": 16, "embed_dim": 24, "depth": 1, "num_heads": 2}


def save_sentences(folder, **prompts):
    from sentence_transformers import SentenceTransformer
    from transformers import BertConfig, BertModel, BertTokenizer

    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "query", ":", *COMMON]
    words += [word for topic in WORDS.values() for word in topic]
    BertTokenizer({word: n for n, word in enumerate(words)}).save_pretrained(folder / "bert")
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 32, "max_position_embeddings": WINDOW}
    config = BertConfig(vocab_size=len(words), num_hidden_layers=2, num_attention_heads=2, **sizes)
    BertModel(config).save_pretrained(folder / "bert")
    SentenceTransformer(str(folder / "bert"), prompts=prompts).save(
        str(folder), create_model_card=False
    )
    return str(folder)


def save_images(folder):
    """A network that is its `architecture` only together with its `model_args`."""
    import safetensors.torch
    import timm

    torch.manual_seed(0)
    network = timm.create_model("vit_tiny_patch16_224", num_classes=0, **TINY_VIT).eval()
    config = {
        "architecture": "vit_tiny_patch16_224",
        "model_args": TINY_VIT,
        "num_classes": 0,
        "pretrained_cfg": {"input_size": [3, 32, 32], "crop_pct": 1.0, "fixed_input_size": True},
    }
    (folder / "config.json").write_text(json.dumps(config))
    safetensors.torch.save_file(network.state_dict(), folder / "model.safetensors")
    return str(folder)

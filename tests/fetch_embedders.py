"""Download the pretrained networks of the tests, which may then run with no network."""

from scaleda.encoders.pretrained.embedder import Embedder
from scaleda.inputs import input_kind

SENTENCES = "sentence-transformers/all-MiniLM-L6-v2"

if __name__ == "__main__":
    Embedder.fetch(input_kind("image").default_embedder, "image")
    Embedder.fetch(SENTENCES, "text")

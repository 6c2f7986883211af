"""Download the pretrained networks of the tests, which may then run with no network."""

from scaleda.encoders.pretrained.embedder import DEFAULT_FOR_IMAGES, Embedder

SENTENCES = "sentence-transformers/all-MiniLM-L6-v2"

if __name__ == "__main__":
    Embedder.fetch(DEFAULT_FOR_IMAGES, for_images=True)
    Embedder.fetch(SENTENCES, for_images=False)

"""The topic attention model, and the Gaussian-softmax topic model inside it."""

"""Classic LDA, as a special case of logistic LDA."""

# The authors' settings for 20 Newsgroups without labels. They used GloVe: add
# word_vectors=glove.6B.300d.txt, or the vectors are learned. The k-means start is ours.
topics: 50
loss: variational
alpha: 5
gamma: 100
balance: 0
iterations: 19 # their 20, which start from uniform items
vocabulary_size: 2000
weighting: counts
word_logits: false
word_dimensions: 300
word_learning_rate: 0
hidden: [128]
word_dropout: 0
learning_rate: 0.001
epochs: 10

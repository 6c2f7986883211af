# Logistic LDA as its authors ran it on 20 Newsgroups: words as items, and word vectors into a
# perceptron. They used GloVe: add word_vectors=glove.6B.300d.txt, or the vectors are learned.
# Batch size, epochs and learning rate are ours.
loss: cross-entropy
alpha: 1
label_weight: 1
iterations: 19 # their 20, which start from uniform items
vocabulary_size: 50000
weighting: counts
word_logits: false
word_dimensions: 300
word_learning_rate: 0 # the vectors stay as they are
hidden: [1024, 512]
word_dropout: 0
drop_stop_words: true
learning_rate: 0.001
epochs: 10

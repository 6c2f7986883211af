# TAM as its authors ran it on 20 Newsgroups and, with label_noise, on movie reviews.
# For K 25 and 100 they set delta to 0.2 and 0.05. Their steps hold 64 documents, as ours do by
# default on data of that size. The first topics, word vectors, dropout and optimiser are ours.
topics: 50
delta: 0.1
topic_words: 2000
topic_dimensions: 100
topic_hidden: 64
gru_size: 64
max_words: 500
normalisation: batch
kl_weight: 1
label_weight: 1
label_noise: 0.1 # for ratings from 0 to 1; classes and tags ignore it
min_count: 5
keep_negations: false
word_dropout: 0
topic_word_dropout: 0

# TAM as its authors ran it on the long, tagged articles of Wiki10. Their steps hold 128 documents;
# set batch_items to that many times the mean length. What tam_paper.yaml leaves to us is ours here
# too.
topics: 50
delta: 0.05
topic_words: 2000
topic_dimensions: 100
topic_hidden: 64
gru_size: 256
max_words: 1000
normalisation: batch
kl_weight: 1
label_weight: 1
min_count: 5
keep_negations: false
word_dropout: 0
topic_word_dropout: 0

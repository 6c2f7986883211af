# The authors' encoder for images: a frozen pretrained network's features into a perceptron.
# The prior and the iterations are those of their experiment on documents.
loss: cross-entropy
alpha: 1
label_weight: 1
iterations: 19
hidden: [256, 128]
dropout: 0
item_loss: 0
group_pull: null
learning_rate: 0.001

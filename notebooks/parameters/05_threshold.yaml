n_distributions: 300
n_halvings: 11

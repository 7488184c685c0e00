n_distributions: 100
n_halvings: 11
n_priced: 300

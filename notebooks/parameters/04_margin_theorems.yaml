n_distributions: 400

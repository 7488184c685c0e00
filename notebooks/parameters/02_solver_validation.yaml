n_problems: 2
n_chains: 4

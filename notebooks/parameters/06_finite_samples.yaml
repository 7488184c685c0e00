sample_sizes: [30, 100, 300, 1000, 3000, 10000, 30000]
n_repeats: 20
n_problems: 60

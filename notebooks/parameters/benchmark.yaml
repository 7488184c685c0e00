real_data: true
n_examples: null
new_processes: true
patience: 6.0
epochs: [1, 4, 12, 30]
n_digits: 3000
cg_seconds: 20.0
n_noisy: 50000
n_path_sentences: 2000
grid_alphas: [0.0, 0.25, 0.5, 0.75, 1.0]
grid_lams: [0.3, 1.0, 3.0, 10.0, 30.0]
lams: [10.0, 1.0, 0.1, 0.01, 0.001]
long_lengths: [10000, 100000]
tree_sizes: [1000, 10000]
n_letters: 20000
cache_sizes: [256.0, 8000.0]

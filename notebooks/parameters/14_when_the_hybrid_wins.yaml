real_data: true
sample_sizes: [100, 300, 1000, 3000, 10000, 30000, 100000]
n_repeats: 30
n_problems: 100
alphas: [0.0, 0.01, 0.1, 0.3, 0.5, 0.7, 1.0]
tol: 0.001
n_jobs: 2

real_data: true
sizes: [100, 500, 1000, 3000]
repeats: [5, 3, 2, 1]
patience: 15
alphas: [0.0, 0.001, 0.003, 0.01, 0.1, 1.0]
lams: [1.0, 0.01]
tol: 0.001
n_jobs: 2

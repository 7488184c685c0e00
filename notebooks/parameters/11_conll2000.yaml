real_data: true
sizes: [100, 1000]
draws: [3, 1]
alphas: [0.0, 0.1, 0.5, 1.0]
lams: [10.0, 0.3]
tol: 0.001
n_jobs: 2

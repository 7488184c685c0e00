real_data: true
sizes: [100, 1000]
draws: [3, 1]
alphas: [0.0, 0.001, 0.01, 0.1, 1.0]
lams: [10.0, 3.0]
likelihood_lams: [3.0, 0.1]
tol: 0.003
n_jobs: 2

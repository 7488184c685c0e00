real_data: true
sizes: [100, 500, 2000]
draws: [3, 3, 1]
alphas: [0.0, 0.1, 0.5, 1.0]
lams: [[30.0, 10.0, 3.0], [10.0, 3.0, 1.0], [3.0, 1.0, 0.3], [1.0, 0.3, 0.1]]
n_resamples: 2000
n_jobs: 2
search_tol: 0.001
tol: 0.001

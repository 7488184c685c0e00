real_data: true
n_folds: 10
alphas: {linear: [0.0, 0.03, 0.1, 0.3, 1.0], rbf: [0.0, 0.003, 0.01, 0.03, 1.0]}
lams: {linear: [10.0, 3.0], rbf: [1.0, 0.3]}
tol: 0.003
n_jobs: 2

real_data: true
n_folds: 10
lams:
  linear: {CRF: [3.0, 1.0, 0.3], hybrid: [10.0, 3.0, 1.0], max-margin: [30.0, 10.0, 3.0]}
  rbf: {CRF: [0.1, 0.01], hybrid: [0.1, 0.01], max-margin: [1.0, 0.3]}
n_jobs: 2
tol: 0.01

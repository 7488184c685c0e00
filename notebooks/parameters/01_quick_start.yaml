real_data: true
n_search: 900
lams: [0.1, 1.0, 10.0, 100.0]
tol: 0.001

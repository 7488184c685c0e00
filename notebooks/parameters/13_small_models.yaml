real_data: true
n_train: 2000
lams: [0.3, 1.0, 3.0, 10.0]
l1s: [0.0, 0.1, 0.3, 1.0, 3.0]
tol: 0.01

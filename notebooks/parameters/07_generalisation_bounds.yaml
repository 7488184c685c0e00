real_data: true
resamples: 200
splits: 2
models: [[linear, 1.0], [linear, 0.5], [linear, 0.0], [rbf, 0.5]]
tol: 0.001

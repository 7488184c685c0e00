real_data: true
n_held_out: 500
n_sample: 600
lams: [0.001, 0.01, 0.1, 1.0, 10.0, 100.0]
search_tol: 0.01
tol: 0.001
new_type: ADVP

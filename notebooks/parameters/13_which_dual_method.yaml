real_data: true
n_train: 30
max_rounds: 100
max_passes: 400
lengths: [5, 10, 20, 30, 40]

real_data: true
new_processes: true
patience: 3.0
rounds: 3
passes: {l2sgd: [3, 8, 15, 50], pa: [1, 2, 3, 4, 5, 7, 10], hybridlib: [1, 2, 3, 4, 5, 6, 8, 10]}
n_sentences: 2000
n_joined: 100
dimension: 384
n_noisy: 50000
n_snakes: 200
n_images: 4
sides: [32, 100]
large_side: 512
n_jobs: 2

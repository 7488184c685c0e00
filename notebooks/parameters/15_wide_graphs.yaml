real_data: true
n_snakes: 200
n_images: 10
stride: 8
n_sentences: 500
word_lams: [0.1, 0.3]
scene_lams: [3.0, 10.0]
tol: 0.001
digits: 1
n_jobs: 2

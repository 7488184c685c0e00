n_chords: 3000
n_digits: 1797

import sys
from collections import Counter
from copy import deepcopy
from decimal import Decimal
from types import MappingProxyType

import numpy as np
import pycrfsuite
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse

from hybridlib import HybridTagger
from hybridlib._estimators.products import sparse_product
from hybridlib._input import entries
from hybridlib._input.features import Encoder, Encoding
from hybridlib.conll import chunk_features, token_features

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=60)
place = "token {}".format

texts = st.text("ab:1\n\0🙂", max_size=2)
values = st.recursive(
    texts | st.booleans() | st.integers(-3, 3) | st.just(2.5) | st.lists(texts) | st.sets(texts),
    lambda inner: st.dictionaries(texts, inner, max_size=3),
    max_leaves=4,
)
batches = st.lists(st.dictionaries(texts, values, max_size=4) | st.lists(texts), max_size=6)


def learn_features(tokens, weights, min_freq):
    encoding = Encoding(None, place, min_freq)
    encoding.add(tokens)
    return encoding.learnt(weights)


def encode(encoder, tokens):
    encoding = Encoding(encoder, place)
    encoding.add(tokens)
    return encoding.rows().tocsr()


def learn(tokens, min_freq=1, weights=None):
    weights = np.ones(len(tokens)) if weights is None else np.array(weights)
    X, encoder = learn_features(tokens, weights, min_freq)
    return X, encoder.vocabulary


def as_dicts(X, vocabulary):
    X.check_format(full_check=True)
    return [{name: row[j] for name, j in vocabulary.items() if row[j]} for row in X.toarray()]


def spell_out(value, name=None):
    """Yield (name, value) by the documented rules, in the plainest way."""
    prefix = "" if name is None else f"{name}:"
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from spell_out(inner, prefix + key)
    elif isinstance(value, str | list | set):
        yield from ((prefix + text, 1) for text in ([value] if isinstance(value, str) else value))
    else:
        yield name, value


def totals(token, names):
    found = Counter()
    for name, value in spell_out(token):
        found[name] += value
    return {name: value for name, value in found.items() if value and name in names}


@pytest.mark.parametrize(
    "token",
    [
        {"a": "b", "n": "2.5"},
        {"a": 2.5, "t": True, "i": -3},
        {"a": {"b": "c", "d": {"e": 2}}},
        {"a": ["x", "y"], "s": {"x", "y"}},
        {b"a": b"b", "é": "ü".encode()},
        ["x", "y", b"z"],
    ],
)
def test_features_are_python_crfsuite_s(token):
    assert as_dicts(*learn([token])) == pycrfsuite.ItemSequence([token]).items()


@pytest.mark.parametrize(
    ("token", "expected"),
    [
        (["x", "y", "x"], {"x": 2, "y": 1}),
        ({"e": [0.1, 0.2], "w": "a"}, {"e:0": 0.1, "e:1": 0.2, "w:a": 1}),
        ({"n": {"e": np.array([1, 2], np.float32)}}, {"n:e:0": 1, "n:e:1": 2}),
        ({"a": np.True_, "b": np.int8(2), "c": Decimal(3)}, {"a": 1, "b": 2, "c": 3}),
        ({np.str_("a"): np.str_("b"), "c": np.array(["d"])}, {"a:b": 1, "c:d": 1}),
        (MappingProxyType({"a": "b"}), {"a:b": 1}),
        (np.array(["x", "y"]), {"x": 1, "y": 1}),
        (frozenset("xy"), {"x": 1, "y": 1}),
    ],
)
def test_other_forms_worked_by_hand(token, expected):
    X, vocabulary = learn([token])
    assert as_dicts(X, vocabulary) == [expected]
    assert set(map(type, vocabulary)) == {str}


@seeded
@given(batches, batches, st.integers(1, 3))
@pytest.mark.filterwarnings("ignore:min_freq")
def test_any_batch_follows_the_rules(training, new, min_freq):
    counts = Counter(name for token in training for name in dict(spell_out(token)))
    names = {name for name, count in counts.items() if count >= min_freq}
    X, vocabulary = learn(training, min_freq)
    assert as_dicts(X, vocabulary) == [totals(token, names) for token in training]
    encoded = encode(Encoder(list(vocabulary), {}), new)
    assert as_dicts(encoded, vocabulary) == [totals(token, names) for token in new]
    assert vocabulary.keys() == names


flat_texts = st.text("a:\0\1\ud83d🙂", max_size=2)
flat_values = flat_texts | st.booleans() | st.integers(-2, 2) | st.just(0.5)


@settings(seeded, max_examples=300)
@given(st.lists(st.dictionaries(flat_texts, flat_values, max_size=3), max_size=3))
def test_flat_dicts_follow_the_rules_whatever_their_strings_hold(tokens):
    X, vocabulary = learn(tokens)
    assert list(vocabulary) == list({name: 0 for t in tokens for name, _ in spell_out(t)})
    assert as_dicts(X, vocabulary) == [totals(token, vocabulary) for token in tokens]
    assert X.data.all()


def test_min_freq_counts_tokens_whatever_their_values():
    tokens = [{"zero": False, "signs": 1, "big": 99}, {"zero": 0, "signs": -1}, ["twice", "twice"]]
    assert list(learn(tokens, 2)[1]) == list(learn(tokens, 2, [0.1] * 3)[1]) == ["zero", "signs"]


def test_a_long_corpus_of_mixed_tokens_keeps_its_rows_and_places():
    tokens = [[f"w:{i % 7}"] for i in range(2500)] + [{"w": str(i % 7)} for i in range(2500, 3000)]
    assert as_dicts(*learn(tokens)) == [{f"w:{i % 7}": 1} for i in range(3000)]
    with pytest.raises(ValueError, match="token 3000"):
        learn([*tokens, {"v": np.inf}])


def test_many_names_are_numbered_as_a_dict_would_number_them():
    names = [str(n) * (n % 5) for n in np.random.default_rng(0).integers(30_000, size=60_000)]
    expected = {name: j for j, name in enumerate(dict.fromkeys(names))}
    X, encoder = learn_features([[name] for name in names], np.ones(len(names)), 1)
    assert encoder.vocabulary == expected
    assert X.indices.tolist() == [expected[name] for name in names]
    probes = [str(n) for n in range(30_000)]
    assert encode(encoder, [probes]).indices.tolist() == [
        expected[name] for name in probes if name in expected
    ]


def circular():
    token = {}
    token["self"] = token
    return token


@pytest.mark.parametrize(
    "token",
    [
        {1: "a"},
        {"a": {2: 1}},
        {"a": 1j},
        {"a": 10**400},
        {"a": ["x", 1]},
        {"a": {1, 2}},
        {"a": np.ones((2, 2))},
        {"a": [0.5, np.nan]},
        {"a": np.datetime64(1, "ns")},
        {"a": object()},
        [("a", 1.0)],
        [["a"]],
        "word",
        circular(),
    ],
)
def test_what_has_no_meaning_is_refused_where_it_stands(token):
    with pytest.raises(ValueError, match="token 1"):
        learn([["fine"], token])
    with pytest.raises(ValueError, match="token 1"):
        encode(Encoder(["fine"], {}), [["fine"], token])


def test_a_vector_keeps_its_length():
    with pytest.raises(ValueError, match=r"token 600: feature 'e' .* length 1, .* length 2"):
        learn([{"e": [1.0, 2.0]}] * 600 + [{"e": [1.0]}])
    _, encoder = learn_features([{"e": [1.0, 2.0]}] * 2, np.ones(2), 2)
    for length in (1, 300):
        with pytest.raises(ValueError, match=f"token 0: feature 'e' .* length {length},"):
            encode(encoder, [{"e": np.ones(length)}])


@pytest.mark.filterwarnings("error")
def test_having_no_usable_feature_gets_a_warning():
    encode(Encoder(["known"], {}, pruned=True), [["new"]] * 20)
    encoder = Encoder(["known"], {})
    encode(encoder, [["new"]] * 19)
    encode(encoder, [["new"]] * 19 + [["known"]])
    with pytest.warns(UserWarning, match="these 20 tokens, training saw only 0"):
        encode(encoder, [["new"]] * 20)
    with pytest.warns(UserWarning, match="these 100 tokens, training saw only 1"):
        encode(encoder, [["new"]] * 99 + [["known"]])
    with pytest.warns(UserWarning, match="min_freq=2 leaves no feature"):
        learn([["a"], ["b"]], 2)


def sentence(seed):
    """Return 200 words, most of which no other seed gives, with their parts of speech."""
    rng = np.random.default_rng(seed)
    words = ["".join(rng.choice(list("abcdefghijklmnopqrstuvwxyz"), 6)) for _ in range(200)]
    words[::4] = ["the"] * 50
    return list(zip(words, rng.choice(["DT", "NN", "VB"], 200).tolist()))


DESCRIPTIONS = {
    "token": lambda pairs: token_features([word for word, _ in pairs]),
    "chunk": chunk_features,
    "dict": lambda pairs: [{"bias": 1, "w": word, "end": word[-3:]} for word, _ in pairs],
    "other dict": lambda pairs: [{"bias": 1, "word": word, "tag": tag} for word, tag in pairs],
    "bare": lambda pairs: [[word] for word, _ in pairs],
}


@pytest.mark.parametrize("trained", DESCRIPTIONS)
@pytest.mark.parametrize("served", DESCRIPTIONS)
def test_other_templates_get_a_warning_and_new_words_do_not(trained, served, recwarn):
    encoder = learn_features(DESCRIPTIONS[trained](sentence(0)), np.ones(200), 1)[1]
    encode(encoder, DESCRIPTIONS[served](sentence(1)))
    assert ["training saw only" in str(w.message) for w in recwarn] == [True] * (trained != served)


def test_further_templates_get_no_warning(recwarn):
    encoder = learn_features(DESCRIPTIONS["token"](sentence(0)), np.ones(200), 1)[1]
    encode(encoder, token_features(*map(list, zip(*sentence(1)))))
    assert not recwarn


def test_without_the_gil_compiled_code_reads_no_object(monkeypatch):
    tokens = [{"w": "a", "x": 2.0}, ["w:a", "b"]]
    monkeypatch.setattr(sys, "_is_gil_enabled", lambda: False, raising=False)
    monkeypatch.delattr(entries, "_read")
    X, vocabulary = learn(tokens)
    assert list(vocabulary) == ["w:a", "x", "b"]
    assert_array_equal(X.toarray(), [[1, 2, 0], [1, 0, 1]])


def test_vectors_have_the_columns_and_values_of_their_entries_written_out():
    rng = np.random.default_rng(0)
    tokens, written = [], []
    for t, (u, v) in enumerate(rng.integers(-2, 3, (1200, 2, 3))):
        form = (list, tuple, np.float32, np.int8)[t % 4]
        tokens.append({"w": str(t), "u": form(u), "x": t, "in": {"v": form(v)} if t > 5 else {}})
        token = {"w": str(t), **{f"u:{i}": int(x) for i, x in enumerate(u)}, "x": t}
        written.append(token | {f"in:v:{i}": int(x) for i, x in enumerate(v) if t > 5})
    (X, vocabulary), (expected, names) = learn(tokens), learn(written)
    assert list(vocabulary) == list(names)
    assert_array_equal(X.toarray(), expected.toarray())
    assert X.data.all()
    assert learn(tokens, 1195)[1] == learn(written, 1195)[1]
    # A model that was saved without some of the names, or that never saw "in:v" as a vector.
    encoder = Encoder(["u:2", "x", "in:v:1", "u:0"], {"u": 3})
    columns = [names[name] for name in encoder.names()]
    for _ in range(2):
        assert_array_equal(encode(encoder, tokens).toarray(), expected.toarray()[:, columns])
    assert encoder.vectors == {"u": 3}


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_vectors_are_scored_as_their_entries_are(form):
    encoder = Encoder(["a:b:1", "w:x", "a:b:0"], {"a:b": 3})
    twice = {"a:b": [1, 2, 9], "a": {"b": (10, 20, 9)}, "new": [5.0]}
    encoding = Encoding(encoder, place)
    for tokens in ([{"a:b": np.array([3, 0, 9]), "w": "x"}, {}], [twice]):
        encoding.add(tokens)
    rows, weights = encoding.rows(), form([[1.0, 0.0], [0.5, 0.5], [0.0, 2.0]])
    assert sparse_product(rows, weights, [0, 1]).tolist() == [[0.5, 7.5], [0, 1], [22, 23]]
    assert rows.tocsr().toarray().tolist() == [[0, 1, 3], [0, 0, 0], [22, 0, 11]]


@pytest.mark.parametrize("value", [[10**400, 1], [1, "a"], np.ones((2, 1)), np.array([1j, 1])])
def test_a_known_vector_is_checked_like_a_new_one(value):
    with pytest.raises(ValueError, match="token 1"):
        encode(Encoder(["e:0"], {"e": 2}), [{"e": [1, 2]}, {"e": value}])


def test_a_bad_entry_of_a_later_vector_is_named():
    tokens = [{"w": "a", "e": np.ones(3), "x": 1} for _ in range(600)]
    tokens[550]["e"][2] = np.inf
    with pytest.raises(ValueError, match="token 550, feature 'e:2'"):
        learn(tokens)


def test_values_take_no_memory_until_one_is_not_1():
    tokens = [{"w": str(t % 3), "yes": True, "no": False} for t in range(600)]
    for min_freq in (1, 2):
        X = learn(tokens, min_freq)[0]
        assert X.data.strides == (0,)
        assert_array_equal(X.sum(axis=0), [200, 600, 0, 200, 200])
    assert learn([*tokens, {"yes": 0.5}])[0].data.tolist() == [1] * 1200 + [0.5]


@pytest.mark.parametrize(("n_features", "width"), [(64, 31), (65, 3), (64, 32), (1, 10**5)])
def test_tokens_of_any_size_are_read_whole(n_features, width):
    names = [f"{i:0{width}}" for i in range(n_features)]
    for token in (names, tuple(names), dict.fromkeys(names, 1)):
        assert as_dicts(*learn([token])) == [dict.fromkeys(names, 1)]


def test_reading_leaves_reference_counts_alone():
    word, number = "".join("naïve"), float("2.5")
    tokens = [{word: word, "n": number}, [word], (word,), {word: [number]}]
    learn(tokens * 200)  # A cache keeps the vector's key.
    watched = [word, number, tokens, *tokens]
    before = list(map(sys.getrefcount, watched))
    for _ in range(10):
        learn(tokens * 200)
    assert list(map(sys.getrefcount, watched)) == before


WORDS = [["dogs", "bark"], ["cats", "sleep"], ["bark", "peels"]] * 3
LABELS = [["N", "V"], ["N", "V"], ["N", "N"]] * 3


def fill_strings(token, word):
    token[:] = [word, word[-1]]


def fill_flat(token, word):
    token.update(word=word, length=len(word))


def fill_nested(token, word):
    token.setdefault("spelling", {})["word"] = word
    token.setdefault("letters", [])[:] = word
    token.setdefault("list", [])[:] = [len(word), word.count("s")]
    token.setdefault("array", np.zeros(2))[:] = [word.count("a"), word.count("e")]


@pytest.mark.parametrize(
    ("kind", "fill"), [(list, fill_strings), (dict, fill_flat), (dict, fill_nested)]
)
def test_a_generator_may_refill_and_yield_the_same_tokens(kind, fill):
    def refilled():
        tokens = [kind(), kind()]
        for words in WORDS:
            for token, word in zip(tokens, words):
                fill(token, word)
            yield tokens

    X = list(map(deepcopy, refilled()))
    expected, tagger = (HybridTagger(alpha=1).fit(given, LABELS) for given in (X, refilled()))
    assert tagger.vocabulary_ == expected.vocabulary_
    assert_array_equal(tagger.coef_, expected.coef_)
    assert_array_equal(tagger.predict_proba(refilled()), expected.predict_proba(X))

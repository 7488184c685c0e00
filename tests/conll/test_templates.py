import pytest

from hybridlib.conll import chunk_features, token_features


@pytest.mark.parametrize("length", range(7))
def test_features_follow_the_templates(length):
    sentence = [(f"word{t}", f"tag{t}", "label") for t in range(length)]
    singles = [(i,) for i in range(-2, 3)]
    templates = [("w", 0, offsets) for offsets in [*singles, (-1, 0), (0, 1)]]
    templates += [("p", 1, range(i, i + n)) for n in (1, 2, 3) for i in range(-2, 4 - n)]
    features = chunk_features(sentence)
    assert len(features) == length
    for t, token in enumerate(features):
        expected = [
            f"{name}[{','.join(map(str, offsets))}]="
            + "|".join(sentence[t + i][column] for i in offsets)
            for name, column, offsets in templates
            if t + offsets[0] >= 0 and t + offsets[-1] < length
        ]
        assert sorted(token) == sorted(expected + ["BOS"] * (t == 0) + ["EOS"] * (t == length - 1))


@pytest.mark.parametrize(
    "sentence",
    [["to", "be"], "to be", [("to",)], [("to", None)], [{"w": "to"}], [7], [[("a", "B")] * 2]],
)
def test_features_need_one_sentence_of_words_and_tags(sentence):
    with pytest.raises(ValueError, match=r"Token 0 .*\(word, part of speech\)"):
        chunk_features(sentence)


def test_number_of_features_on_conll2000(conll2000):
    features = {f for words in conll2000.X_train for token in chunk_features(words) for f in token}
    assert len(features) == 335_674


def test_token_features_worked_by_hand():
    words = ["in", "Überlingen", "B52s"]
    expected = """
        text[0]=Überlingen w[-2]= w[-1]=in w[0]=überlingen w[1]=b52s w[2]=
        w[-1]|w[0]=in|überlingen w[0]|w[1]=überlingen|b52s shape[-1]=x shape[0]=Xx shape[1]=X9x
        prefix1[0]=ü prefix2[0]=üb prefix3[0]=übe prefix4[0]=über
        suffix1[0]=n suffix2[0]=en suffix3[0]=gen suffix4[0]=ngen
    """
    assert sorted(token_features(words)[1]) == sorted(expected.split())
    expected += """
        p[-2]= p[-1]=P p[0]=N p[1]=S p[2]= p[-2]|p[-1]=|P p[-1]|p[0]=P|N p[0]|p[1]=N|S p[1]|p[2]=S|
        w[0]|p[-1]=überlingen|P w[0]|p[0]=überlingen|N w[0]|p[1]=überlingen|S
    """
    assert sorted(token_features(iter(words), ("P", "N", "S"))[1]) == sorted(expected.split())


@pytest.mark.parametrize("length", range(4))
def test_every_word_gets_features(length):
    assert len(token_features(["שלום"] * length, ["N"] * length)) == length


@pytest.mark.parametrize(
    ("words", "pos", "message"),
    [
        ("to be", None, "words must be a list of strings"),
        ([("to", "O")], None, r"words\[0\] is .*token\[0\]"),
        (["to", float("nan")], None, r"words\[1\] is nan"),
        (["to", "be"], ["TO"], "1 parts of speech for 2 words"),
    ],
)
def test_token_features_need_one_sentence_of_words(words, pos, message):
    with pytest.raises(ValueError, match=message):
        token_features(words, pos)

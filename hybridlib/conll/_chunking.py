"""The feature templates for chunking: words and part-of-speech tags in a window."""

from collections.abc import Sequence
from itertools import pairwise


def chunk_features(sentence: Sequence[Sequence[str]]) -> list[list[str]]:
    """Describe each token by the words and part-of-speech tags around it.

    With ``w`` a word and ``p`` a tag, the features are ``w`` and ``p`` at offsets -2 to 2, the two
    word pairs that hold the token, and the four tag pairs and three tag triples in that window.
    One that would reach outside the sentence is left out. ``BOS`` and ``EOS`` mark the two ends.

    Parameters
    ----------
    sentence : sequence of tuple of str
        A ``(word, part of speech, ...)`` tuple for each token. Later columns are ignored. The
        second column must not be the label, as it is in a file of only words and labels.

    Returns
    -------
    list of list of str
        The features of each token, in a form that `HybridTagger` accepts.

    Examples
    --------
    >>> chunk_features([("Hello", "UH")])
    [['w[0]=Hello', 'p[0]=UH', 'BOS', 'EOS']]
    """
    words, tags = _words_and_tags(sentence)
    word_pairs = [f"{a}|{b}" for a, b in pairwise(words)]
    tag_pairs = [f"{a}|{b}" for a, b in pairwise(tags)]
    tag_triples = [f"{a}|{b}" for a, b in zip(tag_pairs, tags[2:], strict=False)]
    last = len(words) - 1
    features = []
    for t in range(last + 1):
        token = [f"w[0]={words[t]}", f"p[0]={tags[t]}"]
        if t >= 1:
            token += (
                f"w[-1]={words[t - 1]}",
                f"p[-1]={tags[t - 1]}",
                f"w[-1,0]={word_pairs[t - 1]}",
                f"p[-1,0]={tag_pairs[t - 1]}",
            )
        else:
            token.append("BOS")
        if t >= 2:
            token += (
                f"w[-2]={words[t - 2]}",
                f"p[-2]={tags[t - 2]}",
                f"p[-2,-1]={tag_pairs[t - 2]}",
                f"p[-2,-1,0]={tag_triples[t - 2]}",
            )
        if t <= last - 1:
            token += (
                f"w[1]={words[t + 1]}",
                f"p[1]={tags[t + 1]}",
                f"w[0,1]={word_pairs[t]}",
                f"p[0,1]={tag_pairs[t]}",
            )
        else:
            token.append("EOS")
        if t <= last - 2:
            token += (
                f"w[2]={words[t + 2]}",
                f"p[2]={tags[t + 2]}",
                f"p[1,2]={tag_pairs[t + 1]}",
                f"p[0,1,2]={tag_triples[t]}",
            )
        if 0 < t < last:
            token.append(f"p[-1,0,1]={tag_triples[t - 1]}")
        features.append(token)
    return features


def _words_and_tags(sentence: Sequence[Sequence[str]]) -> tuple[list[str], list[str]]:
    words, tags = [], []
    for position, token in enumerate(sentence):
        try:
            word, tag = (None, None) if isinstance(token, str) else token[:2]
        except (TypeError, KeyError, ValueError):
            word = tag = None
        if not (isinstance(word, str) and isinstance(tag, str)):
            raise ValueError(
                f"Token {position} is {token!r:.60}. chunk_features takes one sentence, as a list "
                "of (word, part of speech) tuples such as [('The', 'DT'), ('cat', 'NN')]."
            )
        words.append(word)
        tags.append(tag)
    return words, tags

import gzip
import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hybridlib.conll import read_conll, write_conll

SENTENCES = [[("New York", "B-LOC"), ('"', "O"), ("#", "O")], [(" ", "O"), ("Zoë", "B-PER")]]
BYTES = 'New York\tB-LOC\n"\tO\n#\tO\n\n \tO\nZoë\tB-PER\n\n'.encode()


@pytest.mark.parametrize(("name", "unpack"), [("a.tsv", bytes), ("a.tsv.gz", gzip.decompress)])
def test_the_file_is_plain_utf8_with_tabs(tmp_path, name, unpack):
    write_conll(tmp_path / name, (iter(sentence) for sentence in SENTENCES))
    assert unpack((tmp_path / name).read_bytes()) == BYTES
    assert read_conll(tmp_path / name) == SENTENCES


@pytest.mark.parametrize(
    ("sentence", "message"),
    [
        *(([("a", "O"), (v, "O")], r"\[1\]\[1\] holds") for v in ("a\tb", "a\n", "\r", "", 0.5)),
        *(([("a", "O"), (v, "O")], r"\[1\]\[1\] .* not read back") for v in ("a ", "-DOCSTART-")),
        ([("a", "N", "O")], r"\[1\]\[0\] has 3 columns"),
        (["to", "be"], "a tuple of columns"),
        ([], r"\[1\] is empty"),
    ],
)
def test_what_would_not_read_back_is_refused_and_the_old_file_kept(tmp_path, sentence, message):
    (path := tmp_path / "a.tsv").write_bytes(BYTES)
    with pytest.raises(ValueError, match=message):
        write_conll(path, [SENTENCES[0], sentence])
    assert path.read_bytes() == BYTES


def test_a_failed_write_keeps_the_old_file(tmp_path, monkeypatch):
    def fail(descriptor):
        raise OSError("No space left on device")

    (path := tmp_path / "a.tsv").write_bytes(BYTES)
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="No space"):
        write_conll(path, SENTENCES[:1])
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [BYTES]


def test_swapped_arguments_are_named():
    with pytest.raises(TypeError, match="a path, then the sentences"):
        write_conll(SENTENCES, "a.tsv")


@settings(derandomize=True, deadline=None, database=None)
@given(st.data(), st.integers(1, 4))
def test_any_table_reads_back_or_is_refused(tmp_path_factory, data, width):
    token = st.tuples(*[st.text('a1#=-," \xa0\ufeff', min_size=1, max_size=3)] * width)
    sentences = data.draw(st.lists(st.lists(token, min_size=1, max_size=3), max_size=3))
    path = tmp_path_factory.mktemp("written") / "a.tsv"
    try:
        write_conll(path, sentences)
    except ValueError as error:
        assert "would not read back" in str(error) and not path.exists()
    else:
        assert read_conll(path) == sentences

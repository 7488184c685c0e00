"""Each error of the reader and the writer says what to do, and doing so gives the right result."""

import csv
import gzip
import io
import re

import pandas as pd
import pytest

from hybridlib import HybridTagger
from hybridlib.conll import chunk_features, read_conll, token_features, write_conll

CLEAN = "Ada\tN\tB-PER\nleft\tV\tO\n\nUlm\tN\tB-LOC\n"
SENTENCES = [[("Ada", "N", "B-PER"), ("left", "V", "O")], [("Ulm", "N", "B-LOC")]]
SPACED, CSV = CLEAN.replace("\t", " "), CLEAN.replace("\t", ",")


def read(content, **options):
    return read_conll(
        io.BytesIO(content.encode() if isinstance(content, str) else content), **options
    )


def refusal(content, **options):
    with pytest.raises(ValueError) as caught:
        read(content, **options)
    return str(caught.value)


def follow(content, which=0):
    """Read a file with an argument that its error offers."""
    offers = re.findall(r"[Pp]ass (\w+=(?:True|False|'[^']*'))", refusal(content))
    return read(content, **eval(f"dict({offers[which]})"))


@pytest.mark.parametrize(
    "content",
    [
        "Wort\tArt\tEtikett\n" + CLEAN,
        "the word\tits class\tits tag\n" + CLEAN,
        "My corpus\n" + CLEAN,
        "My new corpus\n\n" + SPACED,
        "My corpus,,\n" + CSV,
        "My corpus\nTOKEN\tPOS\tTAG\n" + CLEAN,
        "# made by hand\n" + SPACED,
        "# id a1\n" + SPACED.replace("\n\n", "\n\n# id a2\n"),
        "#doc 1 a\n" + SPACED.replace("\n\n", "\n\n#doc 2 b\n"),
        "# id\t1\ten\n" + CLEAN,
        SPACED.replace("left", "# check this\nleft"),
        CLEAN.replace("\t", "|"),
    ],
)
def test_the_argument_that_an_error_offers_gives_the_clean_result(content):
    assert follow(content) == SENTENCES


@pytest.mark.parametrize("text", [CLEAN, SPACED, CSV])
@pytest.mark.parametrize(
    ("top", "middle", "prefix"),
    [
        ("## a\n", "", "##"),
        ("## a first remark\n", "## a b\n##\n", "##"),
        ("<BODY>\n", "</BODY>\n<BODY>\n", "<"),
        ("", "<BODY>\n\n", "<"),
        ('<doc id="1" x="y">\n', '<doc id="2" x="y">\n', "<"),
        ("<DOC>\n<DOCNO> 1 </DOCNO>\n", "</DOC>\n<DOC>\n", "<"),
        ("# text = Ada left\n", "## a\n", "#"),
    ],
)
def test_the_prefix_that_is_offered_covers_every_comment(text, top, middle, prefix):
    content = top + text.replace("\n\n", "\n\n" + middle)
    assert f"pass comment={prefix!r}" in refusal(content)
    assert follow(content) == SENTENCES


@pytest.mark.parametrize(("comment", "token"), [("## a", "##ing"), ("<BODY>", "<"), ("<p>", "<s>")])
def test_the_prefix_that_is_offered_drops_no_token(comment, token):
    assert follow(f"{comment}\na N O\n{token} N O\n") == [[("a", "N", "O"), (token, "N", "O")]]


def test_markup_as_wide_as_the_rows_is_no_token_beside_named_comments():
    assert "delete the comments" in refusal("<doc id=1 x=y>\n% a\n" + SPACED, comment="%")


def test_no_prefix_is_offered_for_comments_of_two_kinds():
    assert "delete the comments" in refusal("<BODY>\n# newpar\n" + CLEAN)


@pytest.mark.parametrize("delimiter", "\t ,")
@pytest.mark.parametrize("later", ['" O', 'w" O', '5" O'])
@pytest.mark.parametrize("between", ["", "b O\n", "\nb O\n"])
def test_an_unlabelled_row_that_opens_with_a_quote_needs_its_label(between, later, delimiter):
    text = f'a O\n"v\n{between}{later}\nc O\n'.replace(" ", delimiter)
    message = refusal(text)
    assert re.search("line 2: .*write _ for a missing value", message)
    assert not (between and "line break" in message)
    mended = text.replace('"v', f'"v{delimiter}_')
    if delimiter == ",":
        assert 'write "a as """a"' in refusal(mended)
        mended = mended.replace('"v', '"""v"')
    assert read(mended)[0][1] == ('"v', "_")


def test_a_remark_with_a_word_for_each_column_is_no_token():
    assert "Put a tab" in refusal(CLEAN + "checked by hand\n")
    assert follow(CLEAN + "# Part B\n") == SENTENCES


def test_a_comment_as_wide_as_the_rows_is_no_token():
    rows = [("Ada", "_", "_", "B-PER"), ("#", "_", "_", "O")]
    text = "".join(" ".join(row) + "\n" for row in rows)
    assert follow(f"# id a1 domain=en\n{text}\n# id a2 domain=de\n{text}") == [rows, rows]


def test_a_header_with_a_name_of_its_own_is_no_token():
    text = "TOKEN TAG Remarks\nAda B-PER ok\nleft O checked\n"
    assert follow(text) == [[("Ada", "B-PER", "ok"), ("left", "O", "checked")]]


def test_a_line_break_in_the_first_token_is_not_called_a_title():
    assert "line break" in refusal('TOKEN,POS,TAG\n"a\nb",N,O\n' + CSV)


def test_a_foreign_header_above_parts_of_speech_is_no_token():
    assert follow("Wort Art\n" + "der DET\nHund NOUN\n" * 30) == [
        [("der", "DET"), ("Hund", "NOUN")] * 30
    ]


@pytest.mark.parametrize(
    "rows",
    [
        [("word", "POS"), ("'s", "POS")],
        [("Ada", "PER"), ("Ulm", "B-LOC")],
        [("#", "SYM"), ("5", "NUM")],
        [("a|b",), ("c|d",)],
    ],
)
def test_the_other_argument_keeps_a_doubtful_token(rows):
    assert follow("\n".join(map(" ".join, rows)), which=-1) == [rows]


@pytest.mark.parametrize(
    ("old", "bad", "advice", "good", "row"),
    [
        ("left\tV", "left", "write _", "left\t_", ("left", "_", "O")),
        ("left\tV", "left\t", "Column 2 is empty.*Write _", "left\t_", ("left", "_", "O")),
        ("left\t", "\t", "token is empty. Write _", "_\t", ("_", "V", "O")),
        ("left\tV", "left V", "Put a tab", "left\tV", ("left", "V", "O")),
        ("left\t", '"a\tb"\t', "Replace the tab", "a b\t", ("a b", "V", "O")),
        ("left,", "1,5,", "put quotes", '"1,5",', ("1,5", "V", "O")),
        ("left V O", "# V", "give it every column", "# V O", ("#", "V", "O")),
    ],
)
def test_the_edit_that_an_error_asks_for_mends_the_row(old, bad, advice, good, row):
    text = next(form for form in (CLEAN, CSV, SPACED) if old in form)
    assert re.search(f"line 2: .*{advice}", refusal(text.replace(old, bad)))
    assert read(text.replace(old, good)) == [[SENTENCES[0][0], row], SENTENCES[1]]


@pytest.mark.parametrize(
    ("top", "options", "advice", "left"),
    [
        ("Corpus\nof news\n", {"header": True}, "line 2: .* delete it", "Corpus\n"),
        ("A\nB c\nTOKEN POS TAG\n", {}, "line 3: .* delete the lines above", "TOKEN POS TAG\n"),
        ("# one remark\n# another remark\n", {}, "delete the comments", ""),
    ],
)
def test_the_lines_that_an_error_asks_to_delete_are_all_that_is_wrong(top, options, advice, left):
    assert re.search(advice, refusal(top + SPACED + "# N O\n", **options))
    expected = [SENTENCES[0], [*SENTENCES[1], ("#", "N", "O")]]
    assert read(left + SPACED + "# N O\n", **options) == expected


def test_tokens_with_spaces_need_another_delimiter():
    assert "with tabs, or pass their delimiter=" in refusal("is O\nNew York B-LOC\nbig O")
    expected = [[("is", "O"), ("New York", "B-LOC")]]
    assert read("is\tO\nNew York\tB-LOC") == read("is:O\nNew York:B-LOC", delimiter=":") == expected


@pytest.mark.parametrize("mark", "|/_")
@pytest.mark.parametrize("n_lines", [1, 2])
def test_a_sentence_on_each_line_is_read_by_the_code_in_its_error(mark, n_lines):
    text = "".join(" ".join(map(mark.join, s)) + "\n" for s in SENTENCES[:n_lines])
    code = refusal(text).partition("Each line is a sentence")[2].partition("Read it with ")[2]
    assert eval(code, {"file": io.StringIO(text)}) == SENTENCES[:n_lines]


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("token", ["a\nb", "\n", "a\r\n\r\nb", "a\nb\nc", "a,b,c\nd"])
def test_a_quoted_line_break_is_named(token, delimiter, quoting):
    def written(token):
        file = io.StringIO()
        rows = [*SENTENCES[0], (token, "X", "O"), *SENTENCES[1]]
        csv.writer(file, delimiter=delimiter, quoting=quoting).writerows(rows)
        return file.getvalue()

    assert re.search("line 3: .* line break.* replace the break", refusal(written(token)))
    mended = re.sub(r"\r?\n", r"\\n", token)
    assert read(written(mended))[0][2] == (mended, "X", "O")


@pytest.mark.parametrize("header", [None, True])
@pytest.mark.parametrize("delimiter", "\t,")
@pytest.mark.parametrize(
    ("bad", "column", "good"),
    [
        ("word:pos:tag\n:N:B-PER\n:V:O", 1, "pos:tag\nN:B-PER\nV:O"),
        ("word:pos:tag\nN::B-PER\nV::O", 2, "word:tag\nN:B-PER\nV:O"),
        ("word:tag\n:B-PER\n:O", 1, "word:tag\nN:B-PER\nV:O"),
    ],
)
def test_a_named_column_that_is_empty_does_not_vanish(bad, column, good, delimiter, header):
    message = refusal(bad.replace(":", delimiter), header=header)
    assert re.search(f"line 1: Column {column}, .* empty in every row. Fill it, or delete", message)
    assert read(good.replace(":", delimiter), header=header) == [[("N", "B-PER"), ("V", "O")]]


def test_sentences_of_different_widths_are_cut_to_the_columns_that_all_have():
    text = SPACED + "\nwe N O A0\nwon V O _\n"
    assert re.search("line 6: .*CoNLL-2009, keep only those that all have", refusal(text))
    cut = "\n".join(" ".join(line.split()[:3]) for line in text.splitlines())
    assert read(cut) == [*SENTENCES, [("we", "N", "O"), ("won", "V", "O")]]


def test_numbered_sentences_are_grouped_with_pandas():
    text = "Sentence #,Word,POS,Tag\n1,Ada,N,B-PER\n,left,V,O\n2,Ulm,N,B-LOC\n"
    assert "group its rows with pandas" in refusal(text)
    table = pd.read_csv(io.StringIO(text))
    groups = table.groupby(table.pop("Sentence #").ffill())
    assert [list(group.itertuples(index=False, name=None)) for _, group in groups] == SENTENCES


def test_sentences_that_only_a_column_parts_are_not_joined_unasked():
    text = "sentence_id,words,labels\n0,Ada,B-PER\n1,Ulm,B-LOC\n"
    assert "Group its rows with pandas" in refusal(text)
    assert follow(text) == [[("0", "Ada", "B-PER"), ("1", "Ulm", "B-LOC")]]


def test_crfsuites_data_is_split_at_tabs():
    text = "B\tw=a\t__BOS__\nI\tw=b\n"
    assert "Split its lines at tabs" in refusal(text)
    rows = [line.split("\t") for line in text.splitlines()]
    tagger = HybridTagger(lam=0.1).fit([[row[1:] for row in rows]], [[row[0] for row in rows]])
    assert tagger.predict([[["w=a"], ["w=b"]]]) == [["B", "I"]]


@pytest.mark.parametrize("encoding", ["cp1251", "utf-16-le"])
def test_the_right_encoding_reads_the_file(encoding):
    content = "да O\n".encode(encoding)
    assert "Pass the encoding that the file was saved in" in refusal(content)
    assert read(content, encoding=encoding) == read("да O\n") == [[("да", "O")]]


def test_a_whole_gzip_file_is_read():
    content = gzip.compress(CLEAN.encode())
    assert "Get it again" in refusal(content[:-10])
    assert read(content) == SENTENCES


@pytest.mark.parametrize(
    ("name", "bad", "good", "content"),
    [("delimiter", "comma", ",", CSV), ("header", 0, None, CLEAN), ("comment", 1, "#", CLEAN)],
)
def test_the_example_of_an_option_is_valid(name, bad, good, content):
    assert repr(good) in refusal(content, **{name: bad})
    assert read(content, **{name: good}) == SENTENCES


@pytest.mark.parametrize(
    ("bad", "advice", "good"),
    [
        ([("a", "")], "Write _", [("a", "_")]),
        ([("a",)], "Write _", [("a", "_")]),
        ([("a ", "O")], "Strip its spaces", [("a", "O")]),
        ([("-DOCSTART-", "O")], "or replace it", [("DOCSTART", "O")]),
        (["Ulm", "B-LOC"], r"tuples such as \('Ulm', 'B-LOC'\)", [("Ulm", "B-LOC")]),
        ([], "Leave it out", None),
    ],
)
def test_the_writers_advice_works(tmp_path, bad, advice, good):
    with pytest.raises(ValueError, match=advice):
        write_conll(tmp_path / "f", [[("b", "O")], bad])
    sentences = [[("b", "O")], good] if good else [[("b", "O")]]
    write_conll(tmp_path / "f", sentences)
    assert read_conll(tmp_path / "f") == sentences


def test_the_templates_take_the_examples_in_their_errors():
    sentence = SENTENCES[0]
    for function, expected in ((token_features, "w[1]=left"), (chunk_features, "w[1]=cat")):
        with pytest.raises(ValueError) as caught:
            function([sentence])
        example = str(caught.value).rpartition("such as ")[2].rstrip(".")
        assert expected in function(eval(example, {"sentence": sentence}))[0]

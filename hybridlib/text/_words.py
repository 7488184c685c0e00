"""The patterns that cut text into words, or into characters."""

import regex

from hybridlib.tags._texts import INVISIBLE

# The scripts that put no spaces between words. Line_Break=SA is Thai, Lao, Khmer and their like.
_UNSPACED = (
    r"\p{Ideographic}\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{scx=Bopomofo}\p{scx=Yi}"
    r"\p{Line_Break=SA}\p{scx=Javanese}\p{scx=Balinese}"
)
# Some emoji are letters, and a keycap starts with a digit.
_EMOJI = r"\p{Extended_Pictographic}|.\ufe0f?\u20e3"
# \X is a character as a reader sees it: a letter with its marks, or a whole emoji.
_LETTER = rf"(?=\w)(?![{_UNSPACED}{INVISIBLE}]|{_EMOJI})\X"
# Soft hyphens, word joiners and marks of direction do not end a word (UAX #29, rule WB4).
_JOINERS = r"[\p{Word_Break=Format}\p{Join_Control}]*+"
# \X would match a flag too, but counts back over all the flags before it.
_FLAG = r"\p{Regional_Indicator}{1,2}[\p{GCB=Extend}\p{GCB=ZWJ}\p{GCB=SpacingMark}]*"

CHARACTER = regex.compile(rf"{_FLAG}|(?![{INVISIBLE}])\X")
WORD = regex.compile(rf"(?!\p{{Mark}}){_LETTER}(?:{_JOINERS}{_LETTER})*|{CHARACTER.pattern}")

"""Where the data sets' files come from, and how a verified copy is found or downloaded."""

import os
from pathlib import Path
from typing import NamedTuple

import pooch


class DataUnavailableError(OSError):
    """A data file is missing or corrupt, and was not downloaded. The message gives the remedy."""


class _Copy(NamedTuple):
    """One acceptable form of a file, and the folders on the web that serve it."""

    name: str
    sha256: str
    sites: tuple[str, ...]


_TIMEOUT_SECONDS = 15.0
_GITHUB = "https://raw.githubusercontent.com"
_USPS_SITES = (
    "https://hastie.su.domains/ElemStatLearn/datasets",
    f"{_GITHUB}/seehuhn/classification/a9c135b68aa76fafe6afbfdd66dd0198665ae3ee/data/data",
    f"{_GITHUB}/tdhock/2023-08-deep-learning/27722edd4db50ad840a2c16bd16e1b9ca608ce4b/data",
)
_CONLL_HOME = ("https://www.clips.uantwerpen.be/conll2000/chunking",)
_CONLL_MIRROR = (
    f"{_GITHUB}/teropa/nlp/f89bc5a15b516208de1cfe2abe9692b7ed9a43e2/resources/corpora/conll2000",
)
_OCR_SITES = (
    "https://ai.stanford.edu/~btaskar/ocr",
    f"{_GITHUB}/suwenyu/OCR-cnn-crf-model/45d73449b3279e2079756fbc8fb9a6939a44790a/data",
)
_OCR_PLAIN_MIRROR = (
    f"{_GITHUB}/remilepriol/sdca4crf/3e95ac2919a08e7b93bb0b1dac9e42e37e001a4d/data/ocr",
)
_EWT = f"{_GITHUB}/UniversalDependencies/UD_English-EWT/15d613d8447b3478787d4c278730a1e48a945efb"
_MULAN = f"{_GITHUB}/tsoumakas/mulan/43f6389095ad71984264db4387a8074b22bc7d4a/data/multi-label"
# The acceptable forms of each file, in order of preference.
_FILES: dict[tuple[str, str], dict[str, tuple[str, ...]]] = {
    ("usps", "train"): {"zip.train.gz": _USPS_SITES},
    ("usps", "test"): {"zip.test.gz": _USPS_SITES},
    ("conll2000", "train"): {"train.txt.gz": _CONLL_HOME, "train.txt": _CONLL_MIRROR},
    ("conll2000", "test"): {"test.txt.gz": _CONLL_HOME, "test.txt": _CONLL_MIRROR},
    ("ocr", "letters"): {"letter.data.gz": _OCR_SITES, "letter.data.tsv": _OCR_PLAIN_MIRROR},
    ("ewt", "train"): {"en_ewt-ud-dev.conllu": (_EWT,)},
    ("ewt", "test"): {"en_ewt-ud-test.conllu": (_EWT,)},
    ("multilabel", "scene-train"): {"scene-train.arff": (f"{_MULAN}/scene",)},
    ("multilabel", "scene-test"): {"scene-test.arff": (f"{_MULAN}/scene",)},
    ("multilabel", "yeast-train"): {"yeast-train.arff": (f"{_MULAN}/yeast",)},
    ("multilabel", "yeast-test"): {"yeast-test.arff": (f"{_MULAN}/yeast",)},
}
_SHA256 = {
    "zip.train.gz": "66ebf231ab51f2cf6ac1a892d0f98ccffee1079d7a5db638c1f11f366046ca16",
    "zip.test.gz": "8dacc3c6e136af6c3488de9e5113a7daf140c8c2f1f0b61c54ee02f03f1a962f",
    "train.txt.gz": "bcbbe17c487d0939d48c2d694622303edb3637ca9c4944776628cd1815c5cb34",
    "train.txt": "82033cd7a72b209923a98007793e8f9de3abc1c8b79d646c50648eb949b87cea",
    "test.txt.gz": "2695b931a505b65b1d3fe2a5aa0d749edcd53d786278da6d7726714e1426fbe8",
    "test.txt": "73b7b1e565fa75a1e22fe52ecdf41b6624d6f59dacb591d44252bf4d692b1628",
    "letter.data.gz": "4ef9522ffeaa68cad889ad8d02ad3fca411fe6a656546c236a183866157b3b34",
    "letter.data.tsv": "535363d0b7bc34246b1f8731719540f526b6807b12dda5d430d011d160bc7882",
    "en_ewt-ud-dev.conllu": "531a54ff90d6ab12201c5a50c3e78e6ddac4de69abc4bce5d275d3cd29efe2b6",
    "en_ewt-ud-test.conllu": "e266e515a0a7547657ed3d90d9ba46487d6bd251f27ad4269d4e8a427c8555cd",
    "scene-train.arff": "b53ba93bdf412de922e3960389bcee24744fa3e872ce610511fc1d750888b64d",
    "scene-test.arff": "ea38d20296b3ff7e220f477a3b802a9bcb2d768881fe6ee163efbc97ea527a42",
    "yeast-train.arff": "e759dc991ff54694a4ff9c4314f3be0d6fd2b1994a4b563f57e416394c6aebbd",
    "yeast-test.arff": "4aaac102bff9669a765bf0b378602e5cc8c3b181048282e2f003117b496d552a",
}


def locate(dataset: str, part: str, checksums: dict[str, str]) -> Path:
    """Find or download a verified copy of a file, and note its checksum in `checksums`."""
    copies = [_Copy(name, _SHA256[name], sites) for name, sites in _FILES[dataset, part].items()]
    cache = Path(pooch.os_cache("hybridlib")) / dataset
    named = os.environ.get("HYBRIDLIB_DATA")
    own = Path(named).expanduser() / dataset if named else None
    problems: list[str] = []

    found = _search(own, copies, problems) if own else None
    # A bad file in the user's own folder is theirs to replace. One in the cache is ours.
    if not found and not problems:
        found = _search(cache, copies, problems) or _download(cache, copies, problems)
    if found:
        checksums[f"{dataset}/{found.name}"] = pooch.file_hash(str(found))
        return found
    offers = [
        f"{site}/{copy.name} (SHA-256 {copy.sha256})" for copy in copies for site in copy.sites
    ]
    raise DataUnavailableError(
        "\n  ".join([f"Found no good copy of {dataset}/{copies[0].name}.", *problems])
        + "\n  ".join([f"\nPut one of these, under its own name, in {own or cache}:", *offers])
        + f"\nOr set HYBRIDLIB_DATA to a folder that has it in a subfolder named {dataset}."
    )


def _search(folder: Path, copies: list[_Copy], problems: list[str]) -> Path | None:
    for copy in copies:
        path = folder / copy.name
        try:
            digest = pooch.file_hash(str(path))
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError as error:
            problems.append(f"{path} cannot be read: {error.strerror}.")
            continue
        if digest == copy.sha256:
            return path
        problems.append(f"{path} is corrupt or altered: its SHA-256 is {digest}.")
    return None


def _download(folder: Path, copies: list[_Copy], problems: list[str]) -> Path | None:
    if os.environ.get("HYBRIDLIB_OFFLINE", "").strip().lower() not in ("", "0", "false", "no"):
        problems.append("HYBRIDLIB_OFFLINE forbids downloading it.")
        return None
    downloader = pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS, chunk_size=1 << 16)
    for copy in copies:
        for site in copy.sites:
            url = f"{site}/{copy.name}"
            try:
                return Path(pooch.retrieve(url, copy.sha256, copy.name, folder, None, downloader))
            # Network errors are OSErrors, and pooch reports a wrong checksum as a ValueError.
            except (OSError, ValueError) as error:
                problems.append(f"Downloading {url} failed: {error}")
    return None

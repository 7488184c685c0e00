"""The container of a saved model: a ZIP file of one JSON document and some NumPy arrays."""

import io
import json
import os
import shutil
import uuid
import zipfile
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from hybridlib._core.numerics.memory import require_memory

FORMAT = "hybridlib"
VERSION = 1
_HEADER = "model.json"


def write_archive(
    path: str | os.PathLike[str], header: dict[str, Any], arrays: dict[str, np.ndarray]
) -> None:
    """Write beside the target, then rename, so that the target is never seen half written."""
    target = Path(os.path.realpath(path))
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save to {path}: its folder does not exist.")
    if target.exists() and not target.is_file():
        error = IsADirectoryError if target.is_dir() else OSError
        raise error(f"Cannot save to {path}: it exists and is not a regular file.")
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            _write_members(file, {"format": FORMAT, "version": VERSION} | header, arrays)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def read_archive(path: str | os.PathLike[str]) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Return the header and the arrays of a whole file of a known version."""
    foreign = f"{path} is not a hybridlib model: it is a foreign file, not written by save()."
    with Path(path).open("rb") as file:
        if not b"PK\x03\x04".startswith(file.read(4)):
            raise ValueError(foreign)
        try:
            with zipfile.ZipFile(file) as archive:
                header = _read_header(archive)
                is_ours = isinstance(header, dict) and header.get("format") == FORMAT
                if is_ours and header.get("version") == VERSION:
                    return header, _read_arrays(archive)
        except MemoryError:
            raise
        except Exception as error:  # Damaged bytes raise a dozen types of error in these parsers.
            raise ValueError(f"{path} is truncated or corrupt: {error}") from error
    if not is_ours:
        raise ValueError(foreign)
    version = header.get("version")
    if isinstance(version, int) and version > VERSION:
        raise ValueError(
            f"{path} has format version {version}, which is newer than the {VERSION} that this "
            "release reads. Upgrade hybridlib."
        )
    raise ValueError(f"{path} is inconsistent: there is no format version {version!r}.")


def _write_members(file: IO[bytes], header: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    # Escaping would merge two lone surrogates into one character; "surrogatepass" keeps them.
    text = json.dumps(header, ensure_ascii=False, allow_nan=False)
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_HEADER), text.encode("utf-8", "surrogatepass"))
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                npy.write_array(member, array, version=(1, 0), allow_pickle=False)


def _read_header(archive: zipfile.ZipFile) -> Any:
    if _HEADER not in archive.namelist():
        return None
    return json.loads(_read_member(archive, _HEADER).decode("utf-8", "surrogatepass"))


def _read_arrays(archive: zipfile.ZipFile) -> dict[str, np.ndarray]:
    arrays = {}
    for name in archive.namelist():
        if name.endswith(".npy"):
            content = _read_member(archive, name)
            stream = io.BytesIO(content)
            npy.read_magic(stream)
            shape, fortran, dtype = npy.read_array_header_1_0(stream)
            # Unlike np.load, this allocates for the bytes that are there, not the shape claimed.
            flat = np.frombuffer(content, dtype, offset=stream.tell())
            arrays[name.removesuffix(".npy")] = flat.reshape(shape, order="F" if fortran else "C")
    return arrays


def _read_member(archive: zipfile.ZipFile, name: str) -> bytes:
    member = archive.getinfo(name)
    if member.compress_type == zipfile.ZIP_STORED:
        if member.compress_size > archive.start_dir:
            raise EOFError(f"{name} runs past the end of the file")
    else:
        require_memory(member.file_size, f"Unpacking {name}", "Load it on a larger machine.")
    return archive.read(member)

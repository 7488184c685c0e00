#!/bin/sh
# Bring .venv up to date with the pins. The argument is the Python that was asked for, if any.
set -eu
python=${1:-python3}

# Prints, for example, "3.12 linux-x86_64 /usr". A free-threaded build's version ends in "t".
describe() {
    "$1" -c 'import os, sys
print("%d.%d%s" % (*sys.version_info[:2], sys.abiflags), sys.platform + "-" + os.uname().machine,
      os.path.realpath(sys.base_prefix))' 2>/dev/null
}

has_wheels() {
    case $1 in
        *" darwin-x86_64 "*) false ;;
        3.1[1-4]" "*) true ;;
        *) false ;;
    esac
}

stop() {
    printf '%s\n' "$@" \
        "make needs Python 3.11 to 3.14, on Linux or an Apple-silicon Mac. Either name one:" \
        "    make PYTHON=python3.12 TARGET" \
        "or use conda, which also serves Intel Macs:" \
        "    conda env create -f environment.yml && conda activate hybridlib" >&2
    exit 1
}

install() {
    .venv/bin/python -m pip install --quiet --disable-pip-version-check "$@"
}

present=$(describe .venv/bin/python && .venv/bin/python -c "import pip" 2>/dev/null) || present=
wanted=$present
if [ -n "${1:-}" ] || [ -e .venv/unfinished ] || ! has_wheels "$present"; then
    wanted=$(describe "$python") || stop "$python is missing, or is not Python 3."
    has_wheels "$wanted" || stop "The pinned packages have no wheels for $python ($wanted)."
fi

if [ "$wanted" != "$present" ] || [ -e .venv/unfinished ]; then
    echo "Creating .venv with $python"
    # Clearing a link would empty an environment that is not ours.
    [ ! -L .venv ] || rm .venv
    "$python" -m venv --clear .venv
    touch .venv/unfinished
elif [ -e .venv/installed ] && [ -z "$(find requirements.txt pyproject.toml -newer .venv/installed)" ]; then
    exit 0
fi

echo "Installing the pinned packages into .venv (a minute or two)"
# Without a wheel, pip would start to compile SciPy or LLVM. seqeval has none, but is pure Python.
# Before 23.1, pip builds it with a `setup.py install` that fails, unless told to use PEP 517.
install --only-binary :all: --no-binary seqeval --use-pep517 -r requirements.txt ||
    stop "pip failed, as it says above. If the network is not the cause, this system lacks a wheel."
install --no-deps --no-build-isolation -e .
rm -f .venv/unfinished
touch .venv/installed

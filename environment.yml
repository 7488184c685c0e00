# With this environment active, make uses it instead of building .venv.
# To import hybridlib outside make as well, add it with `pip install --no-deps -e .`
name: hybridlib
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11
  - pip
  - conllu>=6.0
  - cvxpy>=1.9
  - dask-core>=2024.8
  - distributed>=2024.8
  - hypothesis>=6.100
  - ipython>=8.24
  - ipywidgets>=8.1
  - joblib>=1.4
  - jupyter_client>=8.6
  - jupyterlab>=4.2
  - llvmlite>=0.44
  - matplotlib-base>=3.9
  - mypy>=1.11
  - nbclient>=0.10
  - nbformat>=5.10
  - nbval>=0.11
  - numba>=0.61,<0.69
  - numpy>=2.0
  - packaging>=24.2
  - pandas>=2.2
  - papermill>=2.6
  - pooch>=1.8
  - psutil>=7.2
  - pytest>=8.2
  - pytest-xdist>=3.6
  - python-crfsuite>=0.9.11
  - pyyaml>=6.0
  - regex>=2025.10.22
  - ruff>=0.12
  - scikit-learn>=1.7.1
  - scipy>=1.13
  - seqeval>=1.2
  - setuptools>=77
  - sklearn-crfsuite>=0.5
  - threadpoolctl>=3.5
  - tqdm>=4.66
  - traitlets>=5.14

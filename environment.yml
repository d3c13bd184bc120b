# conda env create -f environment.yml && conda activate latentcube
name: latentcube
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11
  - bokeh>=3.1
  - charset-normalizer>=3.3
  - cloudpickle>=3
  - cryptography>=42
  - cyclopts>=4
  - dask-core>=2025.1
  - dask-jobqueue>=0.9
  - distributed>=2025.1
  - filelock>=3.30
  - jinja2>=3.1
  - lazy-loader>=0.4
  - matplotlib-base>=3.9
  - numba>=0.61.2
  - numpy>=2.2
  - openpyxl>=3.1
  - pandas>=2.2.2
  - platformdirs>=4
  - psutil>=5.9.4
  - pyarrow>=16
  - pydantic>=2.7
  - pyreadstat>=1.2
  - pyyaml>=6
  - rich>=13.7
  - scipy>=1.13
  - xarray>=2025.7
  - xlrd>=2
  - zarr>=3.1.3
  - pip
  - pip:
      - .

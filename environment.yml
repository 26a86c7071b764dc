# conda env create -f environment.yml, from this folder.
# Conda supplies Python, and pip the tested versions of everything else.
name: rlcourse
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pip
  - pip:
      - --constraint constraints.txt
      - --editable .

channels:
- conda-forge
dependencies:
- python=3.11.7
- pip<=23.2.1
- pip:
  - mlflow==3.18.2
  - numba==0.68.1
  - numpy==2.4.6
  - pandas==3.1.2
  - pillow==13.0.0
  - pyarrow==26.0.1
  - pydantic==2.14.4
  - safetensors==0.8.0
  - scikit-learn==1.9.1
  - scipy==1.17.1
  - torch==2.14.1
  - zlib-ng==1.1.0
name: mlflow-env

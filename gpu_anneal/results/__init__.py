"""The result of a run, with its HDF5 file, its distinct minima, its tables and its figures.

`result` is the top of this package: the modules that it calls name `Result` only in annotations.
Those that need h5py (`reading`, `writing`) or Matplotlib (`plots`) are imported on first use.
"""

"""Recordings that are rows already: HDF5 files, and the folders of xr_teleoperate."""

"""Running blocks of replications on Dask workers."""

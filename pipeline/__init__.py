"""Study kinds, the Dask graph, clusters, the cube and its summaries."""

"""From a data file to a labelled panel."""

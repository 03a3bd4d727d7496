"""Point clouds: readers, grids, measures, segments and the top view."""

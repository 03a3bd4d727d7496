"""The bridge between QGIS and the core."""

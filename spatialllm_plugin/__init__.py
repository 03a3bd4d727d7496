"""The product. Only `host` may import Qt or QGIS."""

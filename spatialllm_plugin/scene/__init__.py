"""Objects, map import, relations, the SSD file and its prompt text."""

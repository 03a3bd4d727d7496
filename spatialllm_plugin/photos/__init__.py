"""Photos: cameras, reconstruction, views of an object, and captions."""

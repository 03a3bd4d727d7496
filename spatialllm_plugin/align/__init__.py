"""Put a cloud where the map is: by control points, or by its buildings."""

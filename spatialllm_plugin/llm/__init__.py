"""Language models: providers, the asking loop and evaluation."""

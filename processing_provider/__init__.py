"""The Processing algorithms: parameters in, one call, results out."""

"""The values of densities, probabilities, events and moments."""

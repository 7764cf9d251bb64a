"""The scikit-learn face: the same stages as the flows, with no server."""

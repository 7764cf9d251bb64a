"""Why a model predicts what it does, and which of its labels look wrong."""

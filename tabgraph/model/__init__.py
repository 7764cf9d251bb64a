"""Trained models: predicting with them, changing their rows, and their folders on disk."""

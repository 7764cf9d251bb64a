"""The recommender: its pairs, its network, its training, its report and its estimator."""

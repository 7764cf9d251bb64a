"""What the neural networks share: layers, losses and the one training loop."""

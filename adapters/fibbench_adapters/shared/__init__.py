"""What adapters share: checkpoints, loading, preprocessing and networks. No model is registered here."""

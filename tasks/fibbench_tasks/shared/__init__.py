"""What the datasets have in common. Every other module of this package is one dataset."""

"""The UTD method: describe a dataset, measure its bias, and remove it."""

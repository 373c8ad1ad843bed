"""A task opened on a folder: its samples and splits, subsets of them, and checks of the data."""

"""The built-in datasets. They are plugins like anyone else's."""

"""The built-in models. They are plugins like anyone else's."""

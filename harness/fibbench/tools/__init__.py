"""Commands and plugins that stand on the core. The core never imports them."""

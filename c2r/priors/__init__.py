"""Video models that adapters can control. `base` says what one must provide."""

"""The LightningModules and the command line that runs them."""

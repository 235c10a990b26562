"""From a command line to a Trainer, through LightningCLI."""

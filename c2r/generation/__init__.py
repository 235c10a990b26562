"""Running trained models on videos."""

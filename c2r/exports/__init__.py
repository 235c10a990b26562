"""Stored models: their format, migrations, and the Hugging Face hub."""

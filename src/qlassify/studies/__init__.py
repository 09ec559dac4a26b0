"""The published studies. Each is a table of models and settings that `compare` runs."""

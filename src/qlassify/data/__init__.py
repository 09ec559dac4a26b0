"""Read users' files and known data sets, split them, and write tables back."""

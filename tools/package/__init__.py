"""`./dev package`: wheels and an archive that need nothing of the environment that built them."""

"""What ./dev runs. The modules directly in this folder need only the standard library of Python 3.9."""

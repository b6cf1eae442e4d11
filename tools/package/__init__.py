"""`./dev package`: a wheel and a C++ archive that need nothing of the environment that built them."""

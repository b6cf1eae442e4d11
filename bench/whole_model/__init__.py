"""`./dev bench`: whole models in Blocq and its peers, each in its own process, taking turns."""

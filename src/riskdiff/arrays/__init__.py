"""Images, spectra and projected rows: reading and writing them, and their codec."""

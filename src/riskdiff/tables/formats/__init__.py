"""One module for each family of file formats, over the library that knows it."""

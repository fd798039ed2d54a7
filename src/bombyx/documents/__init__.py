"""Reading PDF, office files and EPUB. `converter` runs the libraries, in the child processes that `pool` keeps."""

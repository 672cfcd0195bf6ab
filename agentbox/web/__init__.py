"""Reading and searching the web, without letting a URL carry the operator's data out."""

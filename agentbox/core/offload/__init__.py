"""Work on untrusted content (RDF, documents, pictures, code), in a sandbox if it may be costly."""

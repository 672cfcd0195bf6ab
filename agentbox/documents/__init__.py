"""Pages, PDFs and other documents, as text that a model can read."""

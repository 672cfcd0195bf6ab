"""The operator's wallet, and Lightning invoices."""

"""The link to the host project: agents' actions out, prompts in, and the names between them."""

"""The box as a Blossom server, so that files in a chat need no third party."""

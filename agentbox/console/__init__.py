"""The web console: static files, and the sign-in that makes them a client of the API."""

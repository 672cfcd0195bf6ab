"""Running the box in the background, as a systemd user service."""

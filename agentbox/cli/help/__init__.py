"""What `--help` shows beyond the commands' own words: their groups, and examples."""

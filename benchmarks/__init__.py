"""Speed and load, side by side with peers. docs/speed.md has the commands and the figures."""

"""The pure reducer and its data."""

"""All that touches the world or a user's code."""

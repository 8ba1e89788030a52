"""Detecting changes to the user's objects that outlive a call, which a graph cannot make."""
